/** What it means to let go of something at a point of the canvas. */

import type { Card, Parts, Point, Spot } from "../protocol";
import { around, contains, isOrdered, lineage, pieces, standsFor } from "./geometry";
import type { Route } from "./routing";

const WIRE_REACH = 16;

/** The innermost card under the point, among those that `accepts` takes. */
export function cardAt({ cards, boxes }: Parts, point: Point, accepts: (card: Card) => boolean) {
  return Object.values(cards)
    .filter((card) => contains(boxes[card.id] ?? [0, 0, -1, -1], point) && accepts(card))
    .sort((a, b) => lineage(cards, b.id).length - lineage(cards, a.id).length)[0];
}

/** The members of an open container, or of what is shown, from top to bottom, each as its card. */
export function membersOf({ cards, boxes }: Parts, parent: string | null) {
  return Object.values(cards)
    .filter((card) => card.parent === parent && card.kind !== "note")
    .sort((a, b) => (boxes[a.id]?.[1] ?? 0) - (boxes[b.id]?.[1] ?? 0))
    .flatMap((card) => standsFor(card).map(() => card));
}

export function spotAt(
  shared: Parts,
  routes: Map<string, Route>,
  point: Point,
  carried: string[] = [],
): Spot {
  const stays = (id: string) => !lineage(shared.cards, id).some((each) => carried.includes(each));
  const container = cardAt(shared, point, (card) => card.open && stays(card.id));
  const into = container?.id ?? null;
  if (container ? isOrdered(container) : shared.outline.ordered) {
    const above = membersOf(shared, into).filter(({ id }) => {
      const [, y, , height] = shared.boxes[id] ?? [0, 0, 0, 0];
      return stays(id) && y + height / 2 < point[1];
    });
    return { into, index: above.length };
  }
  for (const [id, { points }] of routes) {
    const wire = shared.wires[id];
    const isNear = pieces(points).some((piece) => contains(around(piece, WIRE_REACH), point));
    if (isNear && wire && stays(wire.source) && stays(wire.target)) return { wire: id };
  }
  return { into, at: point };
}
