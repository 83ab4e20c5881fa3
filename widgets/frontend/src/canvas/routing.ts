/** Wires as right-angled lines that go around nodes and keep out of each other's lanes. */

import type { Box, DrawnWire, Point } from "../protocol";
import { around, type Boxes, type Cards, lineage, overlaps, portOffset } from "./geometry";

/** `crowded` says that some wire leaves the same output to the left, where the label would be. */
export type Route = { points: Point[]; box: Box; crowded: boolean };

const STUB = 11;
const CLEARANCE = 12;
const BAND = 256;

type Obstacle = { id: string; box: Box };

/** Boxes filed by horizontal band, so that a wire looks only at what it passes. */
class Obstacles {
  private bands = new Map<number, Obstacle[]>();

  add(obstacle: Obstacle) {
    const [, y, , height] = obstacle.box;
    for (let band = Math.floor(y / BAND); band * BAND <= y + height; band++) {
      const filed = this.bands.get(band);
      if (filed) filed.push(obstacle);
      else this.bands.set(band, [obstacle]);
    }
  }

  between(top: number, bottom: number, ignored: string[]): Box[] {
    const found = [];
    for (let band = Math.floor(top / BAND); band * BAND <= bottom; band++) {
      for (const { id, box } of this.bands.get(band) ?? []) {
        if (box[1] < bottom && box[1] + box[3] > top && !ignored.includes(id)) found.push(box);
      }
    }
    return found;
  }
}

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
  const detour = (x: number) => Math.abs(x - from) + Math.abs(x - to) - (x > to ? 1 : 0);
  return [from, to].find(isFree) ?? merged.flat().reduce((a, b) => (detour(b) < detour(a) ? b : a));
}

function route([sx, sy]: Point, [tx, ty]: Point, port: number, blocking: Box[]): Point[] {
  const lane = freeLane(blocking, sx, tx);
  const across = (x: number, y: number) => {
    const line: Box = [Math.min(x, lane), y - 2, Math.abs(x - lane), 4];
    return blocking.find((box) => overlaps(box, line));
  };
  // Wires that enter one node turn at different heights, so that they can be told apart.
  let [upper, lower] = [sy + STUB, ty - STUB - 5 * (port % 3)];
  // A taller neighbour is passed below, and one that starts higher is passed above.
  for (let box = across(sx, upper); box && box[1] + box[3] < lower; box = across(sx, upper)) {
    upper = box[1] + box[3] + STUB;
  }
  for (let box = across(tx, lower); box && box[1] > upper; box = across(tx, lower)) {
    lower = box[1] - STUB;
  }
  const turn = (x: number, y: number): Point[] =>
    Math.abs(x - lane) < 1
      ? []
      : [
          [x, y],
          [lane, y],
        ];
  return [[sx, sy], ...turn(sx, upper), ...turn(tx, lower).reverse(), [tx, ty]];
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

/** Routes for the wires in sight, and for those that they must keep clear of. */
export function routeWires(
  cards: Cards,
  boxes: Boxes,
  wires: Record<string, DrawnWire>,
  sight: Box,
) {
  const seen = passing(boxes, wires, sight[1], sight[1] + sight[3]);
  const near = passing(boxes, wires, seen.top, seen.bottom);
  const obstacles = new Obstacles();
  for (const id in boxes) {
    const box = boxes[id] as Box;
    if (box[1] < near.bottom && box[1] + box[3] > near.top) obstacles.add({ id, box });
  }
  const ends = near.ids.map((id) => {
    const wire = wires[id] as DrawnWire;
    const [from, to] = [boxes[wire.source] as Box, boxes[wire.target] as Box];
    const outputs = cards[wire.source]?.outputs.length ?? 1;
    const inputs = cards[wire.target]?.inputs.length ?? 1;
    const start: Point = [from[0] + portOffset(from[2], wire.output, outputs), from[1] + from[3]];
    const end: Point = [to[0] + portOffset(to[2], wire.port, inputs), to[1]];
    return { id, wire, start, end, length: Math.abs(end[1] - start[1]) };
  });

  const routes = new Map<string, Route>();
  const leftward = new Set<string>();
  // Short wires choose first, so that long skips nest around them.
  for (const { id, wire, start, end } of ends.sort((a, b) => a.length - b.length)) {
    const signal = `${wire.source}:${wire.output}`;
    const enclosing = [wire.source, wire.target].flatMap((end) => lineage(cards, end).slice(1));
    const top = Math.min(start[1], end[1] - STUB) + 1;
    const bottom = Math.max(start[1] + STUB, end[1]) - 1;
    const points = route(
      start,
      end,
      wire.port,
      obstacles.between(top, bottom, [signal, ...enclosing]),
    );
    routes.set(id, { points, box: around(points, 1), crowded: false });
    if ((points[2]?.[0] ?? start[0]) < start[0] && points[1]?.[1] === start[1] + STUB) {
      leftward.add(signal);
    }
    if (points.length === 6) {
      const [x, y, , height] = around(points.slice(2, 4));
      obstacles.add({ id: signal, box: [x, y + STUB, 6, Math.max(0, height - 2 * STUB)] });
    }
  }
  for (const { id, wire } of ends) {
    (routes.get(id) as Route).crowded = leftward.has(`${wire.source}:${wire.output}`);
  }
  return routes;
}

export function pieces(points: Point[]): [Point, Point][] {
  return points.slice(1).map((point, index) => [points[index] as Point, point]);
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
