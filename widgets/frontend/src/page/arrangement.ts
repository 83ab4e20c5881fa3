/**
 * A page has no Python to lay it out. It holds the picture in which everything is open, and any
 * other is made from that: a collapsed container shrinks, and the room that it leaves is closed up.
 */

import { bounds, overlaps } from "../canvas/geometry";
import type { Box, Card, Drawing, DrawnWire, Page, PageNode } from "../protocol";

/** The containers that are open, the first members of the repeats that are not folded. */
export type Folds = { open: Set<string>; unfolded: Set<string>; scope: string | null };
export type Picture = Omit<Drawing, "outline">;

/** Python leaves no gap wider than this, across or down. A wider one becomes a usual one. */
const WIDEST_GAP = 72;
const USUAL_GAPS = [48, 39] as const;
const WIDEST_MARGIN = 54;
const NOTE_GAP = 24;

const centre = ([x, , width]: Box) => x + width / 2;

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
    const shift = (id: string, by: number, axis: 0 | 1) => {
      for (const each of by ? this.walk(id) : []) if (boxes[each]) boxes[each][axis] += by;
    };
    const closeUp = (ids: string[], axis: 0 | 1) => {
      const spans = ids.map((id) => [id, ...(boxes[id] as Box)] as const);
      let [reach, saved] = [-Infinity, 0];
      for (const span of spans.sort((a, b) => (a[axis + 1] as number) - (b[axis + 1] as number))) {
        const [start, length] = [span[axis + 1], span[axis + 3]] as [number, number];
        if (reach > -Infinity && start - reach > WIDEST_GAP)
          saved += start - reach - USUAL_GAPS[axis];
        reach = Math.max(reach, start + length);
        shift(span[0], -saved, axis);
      }
    };
    const fill = (container: string | null) => {
      const ids = (this.members.get(container) ?? []).filter((id) => !this.isHidden(id, folds));
      for (const id of ids) place(id);
      closeUp(ids, 0);
      closeUp(ids, 1);
      return ids;
    };
    const place = (id: string) => {
      const { card, box, closed } = this.node(id);
      cards[id] = this.cardOf(id, folds);
      if (!closed) boxes[id] = [...box];
      else if (!folds.open.has(id))
        boxes[id] = [centre(box) - closed[1] / 2, box[1], closed[1], closed[2]];
      else {
        const was = bounds((this.members.get(id) ?? []).map((member) => this.node(member).box));
        const ids = fill(id);
        const now = bounds(ids.map((member) => boxes[member] as Box));
        // Wires pass through a frame, so its members stay in line with the nodes outside it.
        const middle = card.kind === "list" ? centre(now) : centre(box);
        for (const member of ids) shift(member, middle - centre(now), 0);
        const side = Math.min(WIDEST_MARGIN, (box[2] - was[2]) / 2);
        const width = Math.max(now[2] + 2 * side, Math.min(box[2], closed[1]));
        boxes[id] = [middle - width / 2, box[1], width, box[3] - was[3] + now[3]];
      }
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
