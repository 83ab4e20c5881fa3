/** The commands that ask something before they act. */

import { isContainer, isOrdered, lineage } from "../canvas/geometry";
import { Dialog } from "../overlays/Dialog";
import { Help } from "../overlays/Help";
import { Menu } from "../overlays/Menu";
import { type Option, Picker } from "../overlays/Picker";
import type { Anchor } from "../overlays/Popover";
import type { Card, ContainerKind, Match, Spot } from "../protocol";
import type { Editor } from "./editor";
import { goTo } from "./navigation";
import { searchEntries, splitValues } from "./search";

/** Where a new node goes: on the selected wire, in the selected empty container, or after. */
export function spotBySelection(editor: Editor): Spot {
  const card = editor.selected.findLast(({ kind }) => kind !== "note");
  const wire = editor.view.selectedWires.find((id) => editor.shared.wires[id]);
  if (!card) return wire ? { wire } : {};
  const isEmpty = !Object.values(editor.shared.cards).some(({ parent }) => parent === card.id);
  return card.open && isOrdered(card) && isEmpty ? { into: card.id, index: 0 } : { after: card.id };
}

export function addEntry(editor: Editor, entry: string, values: string[] = [], spot?: () => Spot) {
  editor.inTurn(() =>
    editor.edit("add", { entry, values, spot: spot?.() ?? spotBySelection(editor) }),
  );
}

export function pickEntry(
  editor: Editor,
  how: { spot?: Spot; near?: Anchor; typed?: string } = {},
) {
  const { spot } = how;
  const search = (query: string) => {
    const [name, values] = splitValues(query);
    return searchEntries(editor.shared.palette, name).map((entry) => ({
      key: entry.key,
      label: entry.name,
      family: entry.family,
      detail: values.length ? entry.hint : entry.help,
      choose: () => addEntry(editor, entry.key, values, spot && (() => spot)),
    }));
  };
  editor.show(
    <Picker
      title="Add a node"
      hint="Values may follow the name: dense 10, or dense has_bias=False"
      options={search}
      initial={how.typed}
      near={how.near}
    />,
  );
}

function matchOptions(matches: Match[], choose: (id: string) => void): Option[] {
  return matches.map(({ id, address, detail }) => ({
    key: id,
    label: address,
    detail,
    choose: () => choose(id),
  }));
}

export function find(editor: Editor) {
  const search = async (query: string) =>
    matchOptions(await editor.ask("find", { query, like: null }), (id) => {
      editor.camera.approach();
      goTo(editor, id);
    });
  editor.show(<Picker title="Find by name, type or parameter" options={search} />);
}

export function pickOwner(editor: Editor, { id: node, address }: Card) {
  const search = async (query: string) =>
    matchOptions(await editor.ask("find", { query, like: node }), (other) =>
      editor.send("share", { node, other }),
    );
  editor.show(<Picker title={`${address} shares the weights of`} options={search} />);
}

export function pickTarget(editor: Editor, source: Card) {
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
            editor.send("connect", { source: source.id, output, target: card.id, port }),
        })),
      ),
    );
  editor.show(<Picker title={`Connect ${source.address} to`} options={options} />);
}

export function pickContainer(editor: Editor) {
  const { cards, outline } = editor.shared;
  const nodes = editor.view.selection;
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
  editor.show(<Picker title="Move into" options={options} />);
}

export function pickTemplate(editor: Editor) {
  const options = editor.shared.templates.map(({ key, name, help }) => ({
    key,
    label: name,
    detail: help,
    choose: () => editor.send("template", { key }),
  }));
  editor.show(<Picker title="Start from a template" options={options} />);
}

export async function pickDevice(editor: Editor) {
  const options = (await editor.ask("devices", {})).map(({ name, available, detail }) => ({
    key: name,
    label: available ? name : `${name} (not here)`,
    detail,
    choose: () => editor.send("use_device", { name }),
  }));
  editor.show(<Picker title="Train on" options={options} />);
}

export function rename(editor: Editor, card: Card) {
  const inSequence = editor.shared.cards[card.parent ?? ""]?.kind === "sequential";
  editor.show(
    <Dialog
      title={`Rename ${card.address}`}
      explanation={inSequence ? "In a SequentialCell, the name is the OrderedDict's key." : ""}
      label="Name"
      initial={card.name}
      actions={{ Rename: (name) => editor.edit("rename", { node: card.id, name }) }}
    />,
  );
}

const GROUPINGS = {
  block: { title: "Make a Cell", label: "Class name", initial: "Block" },
  sequential: { title: "Make a SequentialCell", label: "Name", initial: "layers" },
  list: { title: "Make a CellList", label: "Name", initial: "cells" },
};

export function group(editor: Editor, kind: ContainerKind) {
  const nodes = editor.view.selection;
  editor.show(
    <Dialog
      {...GROUPINGS[kind]}
      explanation={
        kind === "block" ? "It joins the palette. Editing it changes every instance." : ""
      }
      actions={{ Group: (name) => editor.edit("group", { nodes, kind, name }) }}
    />,
  );
}

export function repeat(editor: Editor, card: Card) {
  editor.show(
    <Dialog
      title={`Repeat ${card.address}`}
      explanation="The copies form a CellList, one after another, each with its own weights."
      label="Times"
      initial="2"
      actions={{ Repeat: (count) => editor.edit("repeat", { node: card.id, count }) }}
    />,
  );
}

export function writeNote(editor: Editor, note?: Card) {
  const at = editor.camera.corner;
  const save = (text: string) =>
    note
      ? editor.edit("assign", { node: note.id, name: "text", text })
      : editor.edit("note", { text, at });
  editor.show(
    <Dialog
      title="Sticky note"
      label="Text"
      initial={note?.caption ?? ""}
      actions={{ Save: save }}
    />,
  );
}

export function editSelected(editor: Editor) {
  const [card] = editor.selected;
  if (card?.kind === "note") writeNote(editor, card);
  else editor.set({ inspectorOpen: true, editing: true });
}

export function showMenu(editor: Editor, { clientX, clientY }: Anchor) {
  editor.show(<Menu near={{ clientX, clientY }} />);
}

export function showHelp(editor: Editor) {
  editor.show(<Help />);
}
