/**
 * A page has no Python to lay it out. It holds the picture in which everything is open, and any
 * other is made from that: a collapsed container shrinks, and the room that it leaves is closed up.
 */

import { bounds, overlaps } from "../canvas/geometry";
import type { Box, Card, Drawing, DrawnWire, Page, PageNode } from "../protocol";

/** The open containers, the first members of unfolded repeats, and the container stepped into. */
export type Folds = { open: Set<string>; unfolded: Set<string>; scope: string | null };
export type Picture = Omit<Drawing, "outline">;

/** Python leaves no gap wider than this, across or down. A wider one becomes a usual one. */
const WIDEST_GAP = 72;
const USUAL_GAPS = [48, 39] as const;
const WIDEST_MARGIN = 54;
const NOTE_GAP = 24;

type Axis = 0 | 1;
type Span = [number, number];

const centre = ([x, , width]: Box) => x + width / 2;
const span = (box: Box, axis: Axis): Span => [box[axis], box[axis] + box[axis ? 3 : 2]];
const edges = (box: Box, axis: Axis) => span(box, axis).map((at): Span => [at, at]);

/** Where each place on an axis goes, once the wide gaps between these spans are narrowed. */
function closingUp(spans: Span[], usualGap: number) {
  const cuts: { from: number; saved: number }[] = [];
  let [reach, saved] = [-Infinity, 0];
  for (const [start, end] of spans.sort((a, b) => a[0] - b[0])) {
    if (reach > -Infinity && start - reach > WIDEST_GAP) {
      saved += start - reach - usualGap;
      cuts.unshift({ from: start, saved });
    }
    reach = Math.max(reach, end);
  }
  return (place: number) => place - (cuts.find(({ from }) => from <= place)?.saved ?? 0);
}

export class Arrangement {
  readonly nodes = new Map<string, PageNode>();
  private members = new Map<string | null, string[]>();
  /** For each later member of a repeat, the first. */
  private leaders = new Map<string, string>();

  constructor(private page: Page) {
    for (const node of page.nodes) {
      const { id, parent, repeat } = node.card;
      this.nodes.set(id, node);
      if (!this.members.has(parent)) this.members.set(parent, []);
      this.members.get(parent)?.push(id);
      for (const member of repeat?.members.slice(1) ?? []) this.leaders.set(member, id);
    }
  }

  private node(id: string) {
    return this.nodes.get(id) as PageNode;
  }

  /** The containers around a node from the outermost, and then the node. */
  path(id: string | null): string[] {
    return id === null ? [] : [...this.path(this.node(id).card.parent), id];
  }

  leaderOf(id: string) {
    return this.leaders.get(id) ?? id;
  }

  private walk(id: string): string[] {
    return [id, ...(this.members.get(id) ?? []).flatMap((member) => this.walk(member))];
  }

  draw(folds: Folds): Picture {
    const cards: Picture["cards"] = {};
    const boxes: Picture["boxes"] = {};
    const boxOf = (id: string) => boxes[id] as Box;
    const shift = (id: string, by: number, axis: Axis) => {
      for (const each of by ? this.walk(id) : []) if (boxes[each]) boxOf(each)[axis] += by;
    };
    const isFrame = (id: string) => cards[id]?.open && cards[id].kind === "list";
    const shown = (container: string | null) =>
      (this.members.get(container) ?? []).filter((id) => !this.isHidden(id, folds));
    // Wires pass through a frame, so its members keep their places among the nodes outside it.
    const unframed = (id: string): string[] =>
      isFrame(id) ? [id, ...shown(id).flatMap(unframed)] : [id];

    const fill = (container: string | null) => {
      for (const id of shown(container)) place(id);
      const ids = shown(container).flatMap(unframed);
      for (const axis of [0, 1] as const) {
        const moved = closingUp(
          ids.flatMap((id) => (isFrame(id) ? edges(boxOf(id), axis) : [span(boxOf(id), axis)])),
          USUAL_GAPS[axis],
        );
        for (const id of ids) {
          const [start, end] = span(boxOf(id), axis);
          if (!isFrame(id)) shift(id, moved(start) - start, axis);
          else [boxOf(id)[axis], boxOf(id)[axis + 2]] = [moved(start), moved(end) - moved(start)];
        }
      }
    };
    const place = (id: string) => {
      const { box, closed } = this.node(id);
      cards[id] = this.cardOf(id, folds);
      if (!closed || !folds.open.has(id)) {
        boxes[id] = [...(closed?.[1] ?? box)];
        return;
      }
      if (isFrame(id)) shown(id).forEach(place);
      else fill(id);
      const was = bounds((this.members.get(id) ?? []).map((member) => this.node(member).box));
      const now = bounds(shown(id).map(boxOf));
      const [middle, top] = isFrame(id) ? [centre(now), now[1]] : [centre(box), was[1]];
      for (const member of shown(id)) {
        shift(member, middle - centre(now), 0);
        shift(member, top - now[1], 1);
      }
      const side = Math.min(WIDEST_MARGIN, (box[2] - was[2]) / 2);
      const width = Math.max(now[2] + 2 * side, Math.min(box[2], closed[1][2]));
      boxes[id] = [middle - width / 2, top - was[1] + box[1], width, box[3] - was[3] + now[3]];
    };
    fill(folds.scope);
    for (const { card, box, inside } of this.page.notes) {
      if (inside !== folds.scope) continue;
      const [placed, taken] = [[...box] as Box, Object.values(boxes)];
      const obstacle = () => taken.find((other) => overlaps(other, placed));
      for (let other = obstacle(); other; other = obstacle())
        placed[0] = other[0] - placed[2] - NOTE_GAP;
      [cards[card.id], boxes[card.id]] = [card, placed];
    }
    return { cards, boxes, wires: this.wires(cards, folds) };
  }

  private isHidden(id: string, { unfolded }: Folds) {
    return this.leaders.has(id) && !unfolded.has(this.leaderOf(id));
  }

  private cardOf(id: string, folds: Folds): Card {
    const node = this.node(id);
    const card = (!folds.open.has(id) && node.closed?.[0]) || node.card;
    const parent = card.parent === folds.scope ? null : card.parent;
    if (!card.repeat) return { ...card, parent };
    const folded = !folds.unfolded.has(id);
    const rows = card.rows.map(([left, right]): [string, string] =>
      folded && node.closed && right ? [left, `${right} each`] : [left, right],
    );
    return { ...card, parent, rows, repeat: { ...card.repeat, folded } };
  }

  /** The card that stands for a node. What leaves a folded repeat's last member leaves its first. */
  private standIn(
    id: string,
    cards: Picture["cards"],
    folds: Folds,
    leaves: boolean,
  ): string | undefined {
    const path = this.path(id);
    for (const each of path.slice(path.indexOf(folds.scope ?? "") + 1)) {
      if (this.isHidden(each, folds)) {
        const leader = this.leaderOf(each);
        if (!leaves || this.node(leader).card.repeat?.members.at(-1) !== each) return;
        const twin = this.walk(leader)[this.walk(each).indexOf(id)];
        return this.standIn(twin ?? leader, cards, folds, leaves);
      }
      if (!cards[each]) return;
      if (each === id || !cards[each].open) return each;
    }
  }

  private wires(cards: Picture["cards"], folds: Folds) {
    const drawn: Record<string, DrawnWire> = {};
    for (const wire of this.page.wires) {
      const source = this.standIn(wire.source, cards, folds, true);
      const target = this.standIn(wire.target, cards, folds, false);
      if (!source || !target || source === target) continue;
      const output = cards[source]?.kind === "list" ? 0 : wire.output;
      const port = target === wire.target ? wire.port : 0;
      drawn[`${source}:${output}>${target}:${port}`] = { ...wire, source, output, target, port };
    }
    return drawn;
  }
}
