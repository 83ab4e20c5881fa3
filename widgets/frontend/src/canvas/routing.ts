/** Wires as right-angled lines that go around nodes and keep out of each other's lanes. */

import type { Box, DrawnWire, Point } from "../protocol";
import { around, type Boxes, type Cards, lineage, overlaps, pieces, titleOf } from "./geometry";
import { type Label, placeLabels } from "./labels";
import { Obstacles } from "./obstacles";
import { type Ports, spread } from "./ports";

export type Route = { points: Point[]; box: Box; label: Label };
export type Sides = { inlets: Ports; outlets: Ports };
type Traced = { id: string; wire: DrawnWire; signal: string; points: Point[] };

const STUB = 13;
const CLEARANCE = 14;
/** The distance between level pieces of different wires, as `canvas/layout.py` allows for. */
const TURN = 7;

/** The free vertical line that makes the shortest detour between two columns. */
function freeLane(blocking: Box[], from: number, to: number) {
  const spans = blocking
    .map(([x, , width]): Point => [x - CLEARANCE, x + width + CLEARANCE])
    .sort((a, b) => a[0] - b[0]);
  const merged: Point[] = [];
  for (const span of spans) {
    const last = merged.at(-1);
    if (last && span[0] < last[1]) last[1] = Math.max(last[1], span[1]);
    else merged.push(span);
  }
  const isFree = (x: number) => !merged.some(([left, right]) => x > left && x < right);
  const detour = (x: number) => 2 * Math.abs(x - from) + Math.abs(x - to) - (x > to ? 1 : 0);
  return [from, to].find(isFree) ?? merged.flat().reduce((a, b) => (detour(b) < detour(a) ? b : a));
}

/** What lies between a wire's ends. */
type Surroundings = {
  nodes: Box[];
  /** Those of other wires, which it may cross but not run along. */
  lanes: Box[];
  /** Those of the frames around its ends, which it may cross but not run along either. */
  titles: Box[];
};

function route([sx, sy]: Point, [tx, ty]: Point, { nodes, lanes, titles }: Surroundings): Point[] {
  const lane = freeLane([...nodes, ...lanes], sx, tx);
  const inTheWay = (boxes: Box[], from: Point, to: Point) =>
    boxes.find((box) => overlaps(box, around([from, to], 2)));
  // Where there is room, a wire turns below its label.
  let [upper, lower] = [sy + (ty - sy > 4 * STUB ? 2 : 1) * STUB, ty - STUB];
  // A taller neighbour is passed below, and one that starts higher above, if the way there is free.
  for (;;) {
    const box = inTheWay(nodes, [sx, upper], [lane, upper]);
    const below = box ? box[1] + box[3] + STUB : Infinity;
    if (below > lower + STUB || inTheWay(nodes, [sx, upper], [sx, below])) break;
    upper = below;
  }
  for (;;) {
    const box = inTheWay([...nodes, ...titles], [tx, lower], [lane, lower]);
    const above = box ? box[1] - STUB : -Infinity;
    if (above < upper - STUB || inTheWay(nodes, [tx, lower], [tx, above])) break;
    lower = above;
  }
  upper = Math.min(upper, Math.max(lower, sy + STUB));
  const turn = (x: number, y: number): Point[] =>
    Math.abs(x - lane) < 1
      ? []
      : [
          [x, y],
          [lane, y],
        ];
  return [[sx, sy], ...turn(sx, upper), ...turn(tx, lower).reverse(), [tx, ty]];
}

/** Wires that leave one dot and turn at nearly one height turn together. */
function joinForks(traced: Traced[]) {
  const turning = traced.filter(({ points }) => points.length > 2);
  const highest = new Map<string, number>();
  for (const { signal, points } of turning) {
    highest.set(signal, Math.min(highest.get(signal) ?? Infinity, (points[1] as Point)[1]));
  }
  for (const { signal, points } of turning) {
    const y = highest.get(signal) as number;
    for (const corner of points.slice(1, 3)) if (corner[1] - y < 2 * STUB) corner[1] = y;
  }
}

/**
 * Part the level pieces of different signals that would lie on one another. Of wires that go the
 * same way, the one that comes down first stays lowest, and then they do not cross.
 */
function stagger(traced: Traced[]) {
  const level = traced.flatMap(({ signal, points }) =>
    pieces(points)
      .map(([from, to], index) => ({ signal, from, to, ceiling: points[index - 1]?.[1] ?? 0 }))
      .filter(({ from, to }) => from[1] === to[1]),
  );
  const progress = ({ from, to }: (typeof level)[number]) => Math.sign(to[0] - from[0]) * from[0];
  const laid = new Obstacles();
  for (const { signal, from, to, ceiling } of level.sort((a, b) => progress(a) - progress(b))) {
    while (from[1] - TURN > ceiling + 5 && laid.meets(around([from, to], 3), [signal])) {
      from[1] -= TURN;
      to[1] -= TURN;
    }
    laid.add(signal, around([from, to], 3));
  }
}

/** The wires that pass between two heights, and the heights that those wires span. */
function passing(boxes: Boxes, wires: Record<string, DrawnWire>, top: number, bottom: number) {
  const found = { ids: [] as string[], top, bottom };
  for (const id in wires) {
    const { source, target } = wires[id] as DrawnWire;
    const [from, to] = [boxes[source], boxes[target]];
    if (!from || !to) continue;
    const upper = Math.min(from[1] + from[3], to[1]) - STUB;
    const lower = Math.max(from[1] + from[3], to[1]) + STUB;
    if (lower < top || upper > bottom) continue;
    found.ids.push(id);
    found.top = Math.min(found.top, upper);
    found.bottom = Math.max(found.bottom, lower);
  }
  return found;
}

/** A line for each wire, from and to the dots that `sides` gives, or else the nodes' axes. */
function trace(
  cards: Cards,
  boxes: Boxes,
  wires: [string, DrawnWire][],
  sides: Map<string, Sides>,
): Traced[] {
  const [obstacles, lanes] = [new Obstacles(), new Obstacles()];
  for (const [id, box] of Object.entries(boxes)) obstacles.add(id, box);
  const ends = wires.map(([id, wire]) => {
    const [from, to] = [boxes[wire.source] as Box, boxes[wire.target] as Box];
    const outlet = sides.get(wire.source)?.outlets.offsets[wire.output] ?? from[2] / 2;
    const inlet = sides.get(wire.target)?.inlets.offsets[wire.port] ?? to[2] / 2;
    const start: Point = [from[0] + outlet, from[1] + from[3]];
    const end: Point = [to[0] + inlet, to[1]];
    return { id, wire, start, end, length: Math.abs(end[1] - start[1]) };
  });
  // Short wires choose first, so that long skips nest around them.
  ends.sort((a, b) => a.length - b.length);
  return ends.map(({ id, wire, start, end }) => {
    const signal = `${wire.source}:${wire.output}`;
    const enclosing = [wire.source, wire.target].flatMap((end) => lineage(cards, end).slice(1));
    const top = Math.min(start[1], end[1] - STUB) + 1;
    const bottom = Math.max(start[1] + STUB, end[1]) - 1;
    const points = route(start, end, {
      nodes: obstacles.between(top, bottom, enclosing),
      lanes: lanes.between(top, bottom, [signal]),
      titles: enclosing.flatMap((id) => (boxes[id] ? [titleOf(boxes[id])] : [])),
    });
    if (points.length === 6) {
      const [x, y, , height] = around(points.slice(2, 4));
      lanes.add(signal, [x - 2, y + 2 * STUB, 4, Math.max(0, height - 4 * STUB)]);
    }
    return { id, wire, signal, points };
  });
}

/** The dots of each node, in the order in which the wires of a first tracing pass them. */
function arrangeSides(cards: Cards, boxes: Boxes, traced: Traced[]) {
  const wishes = new Map<string, number>();
  for (const { wire, points } of traced) {
    const [start, end] = [points[0] as Point, points.at(-1) as Point];
    const lane = points.length === 6 ? points[2]?.[0] : undefined;
    wishes.set(`in ${wire.target} ${wire.port}`, lane ?? start[0]);
    const outlet = `out ${wire.source} ${wire.output}`;
    if (!wishes.has(outlet)) wishes.set(outlet, lane ?? end[0]);
  }
  const sides = new Map<string, Sides>();
  for (const [id, [left, , width]] of Object.entries(boxes)) {
    const side = (kind: string, names: string[] = []): Ports => {
      const wished = names.map((_, port) => wishes.get(`${kind} ${id} ${port}`));
      const offsets = spread(
        width,
        wished.map((x) => (x === undefined ? x : x - left)),
      );
      return { offsets, wired: wished.flatMap((x, port) => (x === undefined ? [] : [port])) };
    };
    sides.set(id, {
      inlets: side("in", cards[id]?.inputs),
      outlets: side("out", cards[id]?.outputs),
    });
  }
  return sides;
}

/** Routes for the wires in sight and for those that they must keep clear of, and their dots. */
export function routeWires(
  cards: Cards,
  allBoxes: Boxes,
  allWires: Record<string, DrawnWire>,
  sight: Box,
) {
  const seen = passing(allBoxes, allWires, sight[1], sight[1] + sight[3]);
  const near = passing(allBoxes, allWires, seen.top, seen.bottom);
  const boxes = Object.fromEntries(
    Object.entries(allBoxes).filter(
      ([, box]) => box[1] < near.bottom && box[1] + box[3] > near.top,
    ),
  );
  const wires = near.ids.map((id): [string, DrawnWire] => [id, allWires[id] as DrawnWire]);
  const sides = arrangeSides(cards, boxes, trace(cards, boxes, wires, new Map()));
  const traced = trace(cards, boxes, wires, sides);
  joinForks(traced);
  stagger(traced);
  const texts = traced.map((each) => ({ ...each, text: each.wire.shape }));
  const labels = placeLabels(cards, boxes, texts);
  const routes = new Map<string, Route>(
    traced.map(({ id, points }, index) => [
      id,
      { points, box: around(points, 1), label: labels[index] as Label },
    ]),
  );
  return { routes, sides };
}

/** An SVG path through the points, with rounded corners. */
export function pathThrough(points: Point[]) {
  const towards = ([x, y]: Point, [ox, oy]: Point) => {
    const share = Math.min(0.5, 8 / (Math.hypot(ox - x, oy - y) || 1));
    return `${x + (ox - x) * share},${y + (oy - y) * share}`;
  };
  return points
    .map((point, index) => {
      const [before, after] = [points[index - 1], points[index + 1]];
      if (!before || !after) return `${before ? "L" : "M"}${point}`;
      return `L${towards(point, before)}Q${point} ${towards(point, after)}`;
    })
    .join("");
}
