/** What the mouse does on the canvas, as handlers for xyflow. */

import type { ReactFlowProps } from "@xyflow/react";
import type { DragEvent } from "react";
import { editSelected, entryPicker } from "../commands/build";
import type { Editor } from "../editor/editor";
import { showMenu } from "../overlays/Menu";
import type { Card, Point, Spot } from "../protocol";
import { cardAt, spotAt } from "./dropping";
import type { FlowEdge, FlowNode } from "./elements";
import { type Boxes, exitOf, isContainer, lineage, standsFor, topCentre } from "./geometry";
import type { Route } from "./routing";

export const ENTRY_TYPE = "application/x-cellcraft-entry";

type Change = { type: string; id?: string; selected?: boolean };

function reselected(before: string[], changes: Iterable<Change>) {
  const after = new Set(before);
  for (const { type, id = "", selected } of changes) {
    if (type === "select") after[selected ? "add" : "delete"](id);
  }
  return after.size === before.length && before.every((id) => after.has(id)) ? before : [...after];
}

function pointer(event: MouseEvent | TouchEvent) {
  return "changedTouches" in event ? (event.changedTouches[0] as Touch) : event;
}

export function gestures(editor: Editor, routes: () => Map<string, Route>) {
  const spotUnder = (event: { clientX: number; clientY: number }, carried?: string[]) =>
    spotAt(editor.shared, routes(), editor.camera.pointAt(event), carried);

  const exit = (id: string) => exitOf(editor.shared.cards[id]);

  const aim = (dropSpot: Spot | null) => {
    const place = (spot: Spot | null) => [spot?.wire, spot?.into, spot?.index].join();
    if (place(dropSpot) !== place(editor.view.dropSpot)) editor.set({ dropSpot });
  };

  /** The dragged nodes, without those that a dragged container already carries. */
  const outermost = (nodes: FlowNode[]) => {
    const ids = nodes.map(({ id }) => id);
    return ids.filter(
      (id) =>
        !lineage(editor.shared.cards, id)
          .slice(1)
          .some((up) => ids.includes(up)),
    );
  };

  const drag = (event: MouseEvent | TouchEvent, node: FlowNode, nodes: FlowNode[]) => {
    const { cards, boxes } = editor.shared;
    const carried = outermost(nodes);
    const [left = 0, top = 0] = boxes[node.id] ?? [];
    const dragged: Boxes = {};
    for (const [id, [x, y, width, height]] of Object.entries(boxes)) {
      if (!lineage(cards, id).some((each) => carried.includes(each))) continue;
      dragged[id] = [x + node.position.x - left, y + node.position.y - top, width, height];
    }
    editor.set({ dragged });
    aim(node.data.card.kind === "note" ? null : spotUnder(pointer(event), carried));
  };

  const drop = (event: MouseEvent | TouchEvent, node: FlowNode, nodes: FlowNode[]) => {
    const carried = outermost(nodes);
    const spot = spotUnder(pointer(event), carried);
    const points: Record<string, Point> = {};
    for (const id of carried) {
      const box = editor.view.dragged[id];
      if (box) points[id] = topCentre(box);
    }
    const isFixture = ["note", "input", "output"].includes(node.data.card.kind);
    const staysInParent = spot.wire
      ? carried.length > 1
      : spot.at && spot.into === node.data.card.parent;
    aim(null);
    editor.inTurn(async () => {
      try {
        if (isFixture || staysInParent) await editor.edit("place", { points });
        else {
          const nodes = carried.flatMap((id) => standsFor(editor.shared.cards[id] as Card));
          const at = spot.at && points[carried[0] ?? ""];
          await editor.edit("move", { nodes, spot: { ...spot, at } });
        }
      } finally {
        editor.set({ dragged: {} });
      }
    });
  };

  const flow: ReactFlowProps<FlowNode, FlowEdge> = {
    onNodesChange: (changes) =>
      editor.set({ selection: reselected(editor.view.selection, changes) }),
    onEdgesChange: (changes) =>
      editor.set({ selectedWires: reselected(editor.view.selectedWires, changes) }),
    // xyflow deselects only what it was given, and nodes out of sight are not.
    onPaneClick: () => editor.select([]),
    onNodeClick: (event, node) => {
      if (!event.shiftKey && !event.ctrlKey && !event.metaKey) editor.select([node.id]);
    },
    onNodeDoubleClick: (_, { data: { card } }) => {
      if (isContainer(card)) editor.send("enter", { node: card.id });
      else if (!editor.view.isPage) editSelected(editor);
    },
    onNodeDrag: drag,
    onNodeDragStop: drop,
    onConnect: ({ source, sourceHandle, target, targetHandle }) =>
      editor.send("connect", {
        source: exit(source),
        output: Number(sourceHandle),
        target,
        port: Number(targetHandle),
      }),
    onConnectEnd: (event, { isValid, fromHandle }) => {
      if (isValid || !fromHandle) return;
      const [node, index] = [fromHandle.nodeId, Number(fromHandle.id)];
      const forwards = fromHandle.type === "source";
      const at = editor.camera.pointAt(pointer(event));
      const other = cardAt(editor.shared, at, (card) => !card.open && card.kind !== "note")?.id;
      if (other === node) return;
      if (other === undefined) {
        const end = forwards
          ? { from: { node: exit(node), output: index } }
          : { to: { node, port: index } };
        editor.show(entryPicker(editor, { spot: { at, ...end }, near: pointer(event) }));
      } else if (forwards)
        editor.send("connect", { source: exit(node), output: index, target: other, port: null });
      else editor.send("connect", { source: exit(other), output: 0, target: node, port: index });
    },
    onNodeContextMenu: (event, node) => {
      if (!node.selected) editor.select([node.id]);
      showMenu(editor, event);
    },
    onEdgeContextMenu: (event, edge) => {
      editor.select([], [edge.id]);
      showMenu(editor, event);
    },
    onSelectionContextMenu: (event) => showMenu(editor, event),
    onPaneContextMenu: (event) => {
      editor.select([]);
      showMenu(editor, event);
    },
    onDoubleClick: (event) => {
      if (editor.view.isPage || (event.target as Element).closest(".react-flow__node")) return;
      editor.show(entryPicker(editor, { spot: spotUnder(event), near: event }));
    },
  };

  const surface = {
    onDragOver(event: DragEvent) {
      if (!event.dataTransfer.types.includes(ENTRY_TYPE)) return;
      event.preventDefault();
      event.stopPropagation();
      aim(spotUnder(event));
    },
    onDragLeave: () => aim(null),
    onDrop(event: DragEvent) {
      const entry = event.dataTransfer.getData(ENTRY_TYPE);
      if (!entry) return;
      event.preventDefault();
      event.stopPropagation();
      aim(null);
      editor.focus();
      editor.send("add", { entry, spot: spotUnder(event), values: [] });
    },
  };
  return { flow, surface };
}
