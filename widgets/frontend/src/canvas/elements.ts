/** The nodes and edges that xyflow is given: those near the screen, with their sizes declared. */

import { type Edge, type Node, Position } from "@xyflow/react";
import type { Box, Card, DrawnWire } from "../protocol";
import { type Boxes, type Cards, lineage, overlaps } from "./geometry";
import type { Ports } from "./ports";
import type { Route, Sides } from "./routing";

export type FlowNode = Node<{ card: Card } & Sides, "card">;
export type FlowEdge = Edge<{ route: Route; shape: string }, "wire">;

const HANDLE = 10;

function flowNode(card: Card, box: Box, sides: Sides, depth: number, selected: boolean): FlowNode {
  const [x, y, width, height] = box;
  const handles = ({ offsets }: Ports, type: "source" | "target") =>
    offsets.map((offset, index) => ({
      id: String(index),
      type,
      position: type === "source" ? Position.Bottom : Position.Top,
      x: offset - HANDLE / 2,
      y: (type === "source" ? height : 0) - HANDLE / 2,
      width: HANDLE,
      height: HANDLE,
    }));
  return {
    id: card.id,
    type: "card",
    data: { card, ...sides },
    position: { x, y },
    width,
    height,
    measured: { width, height },
    handles: [...handles(sides.inlets, "target"), ...handles(sides.outlets, "source")],
    selected,
    zIndex: card.open ? depth : 100 + Number(selected),
    className: card.open ? "cc-see-through" : undefined,
    ariaRole: "group",
    ariaLabel: card.kind === "note" ? "Note" : `${card.address} (${card.type})`,
  };
}

export function elementsIn(
  sight: Box,
  scene: {
    cards: Cards;
    boxes: Boxes;
    wires: Record<string, DrawnWire>;
    routes: Map<string, Route>;
    sides: Map<string, Sides>;
  },
  selected: Set<string>,
) {
  const { cards, boxes, wires, routes } = scene;
  const ids = Object.keys(cards);
  const inSight = (box: Box | undefined) => box && overlaps(box, sight);
  const drawn = new Set(ids.filter((id) => inSight(boxes[id])));
  const edges: FlowEdge[] = [];
  for (const [id, route] of routes) {
    const wire = wires[id];
    if (!wire || !inSight(route.box)) continue;
    drawn.add(wire.source).add(wire.target);
    edges.push({
      id,
      type: "wire",
      source: wire.source,
      sourceHandle: String(wire.output),
      target: wire.target,
      targetHandle: String(wire.port),
      data: { route, shape: wire.shape },
      selected: selected.has(id),
      zIndex: 0,
      ariaLabel: `Wire from ${cards[wire.source]?.address} to ${cards[wire.target]?.address}`,
    });
  }
  const nodes = [...drawn].flatMap((id) => {
    const [card, box, sides] = [cards[id], boxes[id], scene.sides.get(id)];
    return card && box && sides
      ? [flowNode(card, box, sides, lineage(cards, id).length, selected.has(id))]
      : [];
  });
  return { nodes, edges };
}
