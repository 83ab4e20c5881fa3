/** Containers, repeats and shared weights. */

import * as icons from "lucide-react";
import { isContainer, lineage, standsFor } from "../canvas/geometry";
import type { Editor } from "../editor/editor";
import { Dialog } from "../overlays/Dialog";
import { LayerInside } from "../overlays/LayerInside";
import { Picker } from "../overlays/Picker";
import type { Card } from "../protocol";
import { entryOptions } from "./build";
import type { Command } from "./command";
import {
  first,
  hasWeights,
  ids,
  needsContainer,
  needsMember,
  needsNode,
  needsOne,
  needsSome,
} from "./conditions";
import { matchOptions } from "./look";

const GROUPINGS = {
  block: { title: "Make a Cell", label: "Class name", initial: "Block" },
  sequential: { title: "Make a SequentialCell", label: "Name", initial: "layers" },
  list: { title: "Make a CellList", label: "Name", initial: "blocks" },
};

function group(editor: Editor, kind: keyof typeof GROUPINGS) {
  const nodes = ids(editor);
  return (
    <Dialog
      {...GROUPINGS[kind]}
      explanation={
        kind === "block" ? "It joins the palette. Editing it changes every instance." : ""
      }
      actions={{ Group: (name) => editor.edit("group", { nodes, kind, name }) }}
    />
  );
}

function adapt(editor: Editor) {
  const nodes = ids(editor);
  const where = nodes.length ? "in the selection" : "of the network";
  return (
    <Dialog
      title="Low-rank adapters"
      explanation={`Each Dense layer ${where} gets two thin matrices that learn, and all else is frozen. Exports merge them into the weights.`}
      label="Rank"
      initial="8"
      actions={{
        Add: (rank) => editor.edit("adapt", { nodes, rank }),
        "Merge all": () => editor.edit("merge_adapters", {}),
      }}
    />
  );
}

function repeat(editor: Editor, card: Card) {
  return (
    <Dialog
      title={`Repeat ${card.address}`}
      explanation="The copies form a CellList, one after another, each with its own weights."
      label="Times"
      initial="2"
      actions={{ Repeat: (count) => editor.edit("repeat", { node: card.id, count }) }}
    />
  );
}

function pickContainer(editor: Editor) {
  const { cards, outline } = editor.shared;
  const nodes = ids(editor);
  const containers = Object.values(cards).filter(
    (card) => isContainer(card) && !lineage(cards, card.id).some((id) => nodes.includes(id)),
  );
  const options = [...containers, { id: null, address: outline.trail.at(-1)?.name ?? "" }].map(
    ({ id, address }) => ({
      key: id ?? "",
      label: address,
      choose: () => editor.send("move", { nodes, spot: { into: id } }),
    }),
  );
  return <Picker title="Move into" options={options} />;
}

function pickOwner(editor: Editor, { id: node, address }: Card) {
  const search = async (query: string) =>
    matchOptions(await editor.ask("find", { query, like: node }), (other) =>
      editor.send("share", { node, other }),
    );
  return <Picker title={`${address} shares the weights of`} options={search} />;
}

function pickType(editor: Editor, everywhere: boolean) {
  const nodes = ids(editor);
  const types = [...new Set(editor.selected.map(({ type }) => type))].join(" and ");
  const options = entryOptions(editor, (entry, values) =>
    editor.send("swap", { nodes, entry, values, everywhere }),
  );
  return (
    <Picker
      title={`Swap ${everywhere ? "every " : ""}${types} for`}
      hint="Wires stay, and so do the attributes and weights that fit."
      options={options}
    />
  );
}

const needsLayer = needsOne("layer that is made of others", ({ composite }) => composite);
const needsSwappable = (editor: Editor) =>
  needsSome(editor) ||
  (!editor.selected.every(({ kind }) => ["layer", "function", "block", "reuse"].includes(kind)) &&
    "Select layers, functions or Cells first.");

export const STRUCTURE = {
  makeCell: {
    label: "Make a Cell",
    icon: icons.Box,
    keys: ["Ctrl+G"],
    obstacle: needsSome,
    ask: (editor) => group(editor, "block"),
  },
  makeSequential: {
    label: "Make a SequentialCell",
    icon: icons.Rows3,
    keys: ["Alt+S"],
    obstacle: needsSome,
    ask: (editor) => group(editor, "sequential"),
  },
  makeList: {
    label: "Make a CellList",
    icon: icons.List,
    keys: ["Alt+L"],
    obstacle: needsSome,
    ask: (editor) => group(editor, "list"),
  },
  ungroup: {
    label: "Ungroup",
    icon: icons.Ungroup,
    keys: ["Ctrl+Shift+G"],
    obstacle: needsContainer,
    run: (editor) => editor.edit("ungroup", { node: first(editor).id }),
  },
  lookInside: {
    label: "Look inside",
    icon: icons.ScanEye,
    keys: ["Alt+J"],
    obstacle: needsLayer,
    run: (editor) => editor.show(<LayerInside card={first(editor)} />),
  },
  toBlock: {
    label: "Turn into a block",
    icon: icons.PackageOpen,
    keys: ["Alt+G"],
    obstacle: needsLayer,
    run: (editor) => editor.edit("to_block", { node: first(editor).id }),
  },
  swap: {
    label: "Swap the type",
    icon: icons.Replace,
    keys: ["Alt+Y"],
    obstacle: needsSwappable,
    ask: (editor) => pickType(editor, false),
  },
  swapAll: {
    label: "Swap all of this type",
    icon: icons.ReplaceAll,
    keys: ["Alt+Shift+Y"],
    obstacle: needsSwappable,
    ask: (editor) => pickType(editor, true),
  },
  repeat: {
    label: "Repeat",
    icon: icons.Repeat,
    keys: ["Alt+R"],
    obstacle: needsNode,
    ask: (editor) => repeat(editor, first(editor)),
  },
  callAgain: {
    label: "Call again",
    icon: icons.IterationCw,
    keys: ["Alt+K"],
    obstacle: needsOne("layer or Cell", ({ kind }) =>
      ["layer", "block", "sequential", "reuse"].includes(kind),
    ),
    run: (editor) => editor.edit("call_again", { node: first(editor).id }),
  },
  moveInto: {
    label: "Move into",
    icon: icons.FolderInput,
    keys: ["Alt+M"],
    obstacle: needsSome,
    ask: pickContainer,
  },
  earlier: {
    label: "Move earlier",
    icon: icons.ArrowUp,
    keys: ["Alt+ArrowUp"],
    obstacle: needsMember,
    run: (editor) => editor.edit("nudge", { node: first(editor).id, by: -1 }),
  },
  later: {
    label: "Move later",
    icon: icons.ArrowDown,
    keys: ["Alt+ArrowDown"],
    obstacle: needsMember,
    run: (editor) => editor.edit("nudge", { node: first(editor).id, by: 1 }),
  },
  freeze: {
    label: "Freeze or unfreeze",
    icon: icons.Snowflake,
    keys: ["Alt+Z"],
    obstacle: (editor) => !editor.selected.some(hasWeights) && "Select a node with weights first.",
    run: (editor) => {
      const cards = editor.selected.filter(hasWeights);
      return editor.edit("freeze", {
        nodes: cards.flatMap(standsFor),
        frozen: !cards.every(({ frozen }) => frozen),
      });
    },
  },
  adapt: {
    label: "Low-rank adapters",
    icon: icons.Puzzle,
    keys: ["Alt+Shift+Z"],
    obstacle: ({ selected }) =>
      selected.length > 0 && !selected.some(hasWeights) && "Select a Dense layer, or nothing.",
    ask: adapt,
  },
  share: {
    label: "Share or unshare weights",
    icon: icons.Link2,
    keys: ["Alt+W"],
    obstacle: needsOne("node with weights", (card) => hasWeights(card) || card.shares !== null),
    ask: (editor) => {
      const card = first(editor);
      if (!card.shares) return pickOwner(editor, card);
      editor.send("share", { node: card.id, other: null });
    },
  },
} satisfies Record<string, Command>;
