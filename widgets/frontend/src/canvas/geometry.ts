import type { Box, Card, Point } from "../protocol";

export type Cards = Record<string, Card>;
export type Boxes = Record<string, Box>;

export function isContainer(card: Card) {
  return card.kind === "block" || isOrdered(card);
}

/** Whether its members have an order, so that dragging one reorders it. */
export function isOrdered(card: Card | undefined) {
  return card?.kind === "sequential" || card?.kind === "list";
}

/** The id and those of the containers around it, innermost first. */
export function lineage(cards: Cards, id: string | null): string[] {
  const ids = [];
  for (let next = id; next !== null; next = cards[next]?.parent ?? null) ids.push(next);
  return ids;
}

/** The nodes that a card is drawn for: itself, or all of a folded repeat. */
export function standsFor({ id, repeat }: Card) {
  return repeat?.folded ? repeat.members : [id];
}

/** The node whose outputs a card's dots are. */
export function exitOf(card: Card | undefined) {
  return (card && standsFor(card).at(-1)) ?? "";
}

export function pieces(points: Point[]): [Point, Point][] {
  return points.slice(1).map((point, index) => [points[index] as Point, point]);
}

/** The strip of an open container that holds its title. */
export function titleOf([x, y, width]: Box): Box {
  return [x, y, width, 28];
}

export function topCentre([x, y, width]: Box): Point {
  return [x + width / 2, y];
}

export function contains([x, y, width, height]: Box, [px, py]: Point) {
  return px >= x && px <= x + width && py >= y && py <= y + height;
}

export function overlaps(a: Box, b: Box) {
  return a[0] < b[0] + b[2] && b[0] < a[0] + a[2] && a[1] < b[1] + b[3] && b[1] < a[1] + a[3];
}

export function bounds(boxes: Iterable<Box>): Box {
  let [left, top, right, bottom] = [Infinity, Infinity, -Infinity, -Infinity];
  for (const [x, y, width, height] of boxes) {
    left = Math.min(left, x);
    top = Math.min(top, y);
    right = Math.max(right, x + width);
    bottom = Math.max(bottom, y + height);
  }
  return left === Infinity ? [0, 0, 1, 1] : [left, top, right - left, bottom - top];
}

export function around(points: Point[], margin = 0): Box {
  return bounds(points.map(([x, y]) => [x - margin, y - margin, 2 * margin, 2 * margin]));
}
