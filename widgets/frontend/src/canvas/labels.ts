/** Where each wire's shape is written: beside it, and on no wire, node or other label. */

import type { Box, Point } from "../protocol";
import { around, type Boxes, type Cards, pieces, titleOf } from "./geometry";
import { Obstacles } from "./obstacles";

/** One that is `hidden` has no room, or repeats a sibling's, and shows only under the pointer. */
export type Label = { centre: Point; upright: boolean; hidden: boolean };
type Labelled = { signal: string; text: string; points: Point[] };

const [CHARACTER, HEIGHT, DISTANCE] = [6.7, 12, 9];
/** An upright piece of this length is a lane past other nodes. */
const LONG = 120;

type Place = { centre: Point; upright: boolean };

/** The places beside a wire, best first. */
function places(points: Point[], length: number): Place[] {
  const [beside, above, along]: [Place[], Place[], Place[]] = [[], [], []];
  for (const [[x, y], [toX, toY]] of pieces(points)) {
    const [across, down] = [Math.abs(toX - x), toY - y];
    const sides = x > (points[0] as Point)[0] ? [1, -1] : [-1, 1];
    for (const side of sides) {
      if (across > length + 16)
        above.push({ centre: [(x + toX) / 2, y + side * DISTANCE], upright: false });
      if (down > Math.max(LONG, length) && x !== points[0]?.[0])
        along.push({ centre: [x + side * DISTANCE, y + down / 2], upright: true });
      const heights = [y + 14, toY - 16, y + down / 2, y + 36].filter((at) => at > y && at < toY);
      for (const at of heights)
        beside.push({ centre: [x + side * (DISTANCE + length / 2), at], upright: false });
    }
  }
  return [...along, ...beside, ...above];
}

function boxOf({ centre: [x, y], upright }: Place, length: number): Box {
  const [width, height] = upright ? [HEIGHT, length] : [length, HEIGHT];
  return [x - width / 2, y - height / 2, width, height];
}

/** The wires come shortest first, and those choose first. */
export function placeLabels(cards: Cards, boxes: Boxes, wires: Labelled[]): Label[] {
  const taken = new Obstacles();
  for (const [id, box] of Object.entries(boxes)) {
    const [x, y, width, height] = box;
    const frame: Box[] = [
      titleOf(box),
      [x, y, 1, height],
      [x + width, y, 1, height],
      [x, y + height, width, 1],
    ];
    const card: Box = [x, y, width, height + 4];
    for (const part of cards[id]?.open ? frame : [card]) taken.add(id, part);
  }
  for (const { signal, points } of wires) {
    for (const piece of pieces(points)) taken.add(signal, around(piece, 2));
  }
  const labelled = new Set<string>();
  return wires.map(({ signal, text, points }) => {
    const length = text.length * CHARACTER;
    const all = places(points, length);
    const free = all.find(
      (place) => (place.upright || !labelled.has(signal)) && !taken.meets(boxOf(place, length)),
    );
    if (!free) return { centre: points[0] as Point, upright: false, ...all[0], hidden: true };
    labelled.add(signal);
    taken.add(signal, boxOf(free, length));
    return { ...free, hidden: false };
  });
}
