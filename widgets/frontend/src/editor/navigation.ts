import { lineage, topCentre } from "../canvas/geometry";
import type { Box, Point } from "../protocol";
import type { Editor } from "./editor";

/** Select the nearest node in a direction, or add it to the selection. */
export function step(editor: Editor, [dx, dy]: Point, extend: boolean) {
  const { cards, boxes } = editor.shared;
  const current = editor.selected.at(-1);
  const box = current && boxes[current.id];
  const [x, y] = box ? topCentre(box) : [0, -1e7 * dy];
  let best: { id: string; cost: number } | undefined;
  for (const [id, other] of Object.entries(boxes)) {
    const [ox, oy] = topCentre(other);
    const ahead = (ox - x) * dx + (oy - y) * dy;
    const cost = ahead + 2 * Math.abs((ox - x) * dy + (oy - y) * dx);
    const isBeside = dy !== 0 || !lineage(cards, current?.id ?? null).includes(id);
    const isEligible = !extend || !current || cards[id]?.parent === current.parent;
    if (ahead > 1 && isBeside && isEligible && (!best || cost < best.cost)) best = { id, cost };
  }
  if (!best) return;
  const { id } = best;
  const { selection } = editor.view;
  if (!extend) editor.select([id]);
  else
    editor.select(
      selection.at(-2) === id ? selection.slice(0, -1) : [...new Set([...selection, id])],
    );
  editor.camera.reveal(id);
}

const SHIFT = 20;

/** Move the selected nodes a little, as a drag would. */
export function shift(editor: Editor, [dx, dy]: Point) {
  const points: Record<string, Point> = {};
  for (const { id } of editor.selected) {
    const [x, y] = topCentre(editor.shared.boxes[id] as Box);
    points[id] = [x + SHIFT * dx, y + SHIFT * dy];
  }
  return editor.edit("place", { points });
}

/** Select a node wherever it is, opening the containers around it if need be. */
export function goTo(editor: Editor, node: string) {
  if (!editor.shared.cards[node]) return editor.send("reveal", { node });
  editor.select([node]);
  editor.camera.reveal(node);
}
