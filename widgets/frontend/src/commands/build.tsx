/** Adding, wiring and deleting nodes. */

import * as icons from "lucide-react";
import { exitOf, isOrdered } from "../canvas/geometry";
import type { Editor } from "../editor/editor";
import { searchEntries, splitValues } from "../editor/search";
import { Dialog } from "../overlays/Dialog";
import { Picker } from "../overlays/Picker";
import type { Anchor } from "../overlays/Popover";
import type { Card, Spot } from "../protocol";
import type { Command } from "./command";
import { first, ids, needsNode, needsOne, needsSome } from "./conditions";

/** Where a new node goes: on the selected wire, in the selected empty container, or after. */
export function spotBySelection(editor: Editor): Spot {
  const card = editor.selected.findLast(({ kind }) => kind !== "note");
  const wire = editor.view.selectedWires.find((id) => editor.shared.wires[id]);
  if (!card) return wire ? { wire } : {};
  const isEmpty = !Object.values(editor.shared.cards).some(({ parent }) => parent === card.id);
  return card.open && isOrdered(card) && isEmpty
    ? { into: card.id, index: 0 }
    : { after: exitOf(card) };
}

export function addEntry(editor: Editor, entry: string, values: string[] = [], spot?: () => Spot) {
  editor.inTurn(() =>
    editor.edit("add", { entry, values, spot: spot?.() ?? spotBySelection(editor) }),
  );
}

/** The palette's entries that match a typed line, whose further words are values. */
export function entryOptions(editor: Editor, choose: (entry: string, values: string[]) => void) {
  return (query: string) => {
    const [name, values] = splitValues(query);
    return searchEntries(editor.shared.palette, name).map((entry) => ({
      key: entry.key,
      label: entry.name,
      family: entry.family,
      detail: values.length ? entry.hint : entry.help,
      choose: () => choose(entry.key, values),
    }));
  };
}

export function entryPicker(
  editor: Editor,
  how: { spot?: Spot; near?: Anchor; typed?: string } = {},
) {
  const { spot } = how;
  const search = entryOptions(editor, (entry, values) =>
    addEntry(editor, entry, values, spot && (() => spot)),
  );
  return (
    <Picker
      title="Add a node"
      hint="Values may follow the name: dense 10, or dense has_bias=False"
      options={search}
      typed={how.typed}
      near={how.near}
    />
  );
}

function pickTarget(editor: Editor, source: Card) {
  const named = (card: Card, ports: string[], index: number) =>
    ports.length > 1 ? `${card.address} · ${ports[index]}` : card.address;
  const options = Object.values(editor.shared.cards)
    .filter((card) => card !== source)
    .flatMap((card) =>
      source.outputs.flatMap((_, output) =>
        card.inputs.map((_, port) => ({
          key: `${output} ${card.id} ${port}`,
          label: named(card, card.inputs, port),
          family: card.family,
          detail: `from ${named(source, source.outputs, output)}`,
          choose: () =>
            editor.send("connect", { source: exitOf(source), output, target: card.id, port }),
        })),
      ),
    );
  return <Picker title={`Connect ${source.address} to`} options={options} />;
}

function rename(editor: Editor, card: Card) {
  const inSequence = editor.shared.cards[card.parent ?? ""]?.kind === "sequential";
  return (
    <Dialog
      title={`Rename ${card.address}`}
      explanation={inSequence ? "In a SequentialCell, the name is the OrderedDict's key." : ""}
      label="Name"
      initial={card.name}
      actions={{ Rename: (name) => editor.edit("rename", { node: card.id, name }) }}
    />
  );
}

function writeNote(editor: Editor, note?: Card) {
  const at = editor.camera.corner;
  const save = (text: string) =>
    note
      ? editor.edit("assign", { node: note.id, name: "text", text })
      : editor.edit("note", { text, at });
  return (
    <Dialog
      title="Sticky note"
      label="Text"
      initial={note?.caption ?? ""}
      actions={{ Save: save }}
    />
  );
}

export function editSelected(editor: Editor) {
  const [card] = editor.selected;
  if (card?.kind === "note") editor.show(writeNote(editor, card));
  else editor.set({ inspectorOpen: true, editing: true });
}

export function remove(editor: Editor) {
  const wires = editor.view.selectedWires.filter((id) => editor.shared.wires[id]);
  return editor.edit("remove", { nodes: ids(editor), wires });
}

export const BUILD = {
  add: {
    label: "Add a node",
    icon: icons.Plus,
    keys: ["Insert"],
    immediate: true,
    run: (editor) => editor.show(entryPicker(editor)),
  },
  branch: {
    label: "Add a branch",
    icon: icons.GitBranch,
    keys: ["Alt+B"],
    obstacle: needsOne("node with an output", (card) => card.outputs.length > 0),
    ask: (editor) =>
      entryPicker(editor, { spot: { from: { node: exitOf(first(editor)), output: 0 } } }),
  },
  edit: {
    label: "Edit attributes",
    icon: icons.SlidersHorizontal,
    keys: ["Enter"],
    obstacle: needsOne("node", () => true),
    run: editSelected,
  },
  rename: {
    label: "Rename",
    icon: icons.Pencil,
    keys: ["F2"],
    obstacle: needsNode,
    ask: (editor) => rename(editor, first(editor)),
  },
  connect: {
    label: "Connect to",
    icon: icons.Cable,
    keys: ["Alt+C"],
    obstacle: needsOne("node with an output", (card) => card.outputs.length > 0),
    ask: (editor) => pickTarget(editor, first(editor)),
  },
  disconnect: {
    label: "Disconnect inputs",
    icon: icons.Unplug,
    keys: ["Alt+X"],
    obstacle: needsOne("node with an input", (card) => card.inputs.length > 0),
    run: (editor) => {
      const wires = Object.entries(editor.shared.wires).filter(
        ([, { target }]) => target === first(editor).id,
      );
      return editor.edit("remove", { nodes: [], wires: wires.map(([id]) => id) });
    },
  },
  remove: {
    label: "Delete",
    icon: icons.Trash2,
    keys: ["Delete", "Backspace"],
    obstacle: (editor) => editor.view.selectedWires.length === 0 && needsSome(editor),
    run: remove,
  },
  removeOnward: {
    label: "Delete from here on",
    icon: icons.ScissorsLineDashed,
    keys: ["Shift+Delete"],
    obstacle: needsNode,
    run: (editor) => editor.edit("cut_before", { node: first(editor).id }),
  },
  note: {
    label: "Add a sticky note",
    icon: icons.StickyNote,
    keys: ["Alt+N"],
    ask: (editor) => writeNote(editor),
  },
} satisfies Record<string, Command>;
