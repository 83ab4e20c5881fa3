/** What commands ask of the selection. A `needs…` gives the reason why it is not met, or false. */

import { isContainer, isOrdered, standsFor } from "../canvas/geometry";
import type { Editor } from "../editor/editor";
import type { Card } from "../protocol";

export const first = (editor: Editor) => editor.selected[0] as Card;
export const ids = (editor: Editor) => editor.selected.flatMap(standsFor);
export const needsSome = (editor: Editor) => editor.selected.length === 0 && "Select a node first.";
export const needsOne =
  (what: string, fits: (card: Card, editor: Editor) => boolean) => (editor: Editor) =>
    !(editor.selected.length === 1 && fits(first(editor), editor)) && `Select one ${what} first.`;
export const needsNode = needsOne("node", (card) => card.kind !== "note");
export const needsContainer = needsOne("Cell, SequentialCell or CellList", isContainer);
export const hasWeights = (card: Card) => card.rows.length > 0 || isContainer(card);
export const needsMember = needsOne("member of a SequentialCell or CellList", (card, { shared }) =>
  card.parent ? isOrdered(shared.cards[card.parent]) : shared.outline.ordered,
);

export function isTraining({ shared }: Pick<Editor, "shared">) {
  return ["preparing", "running"].includes(shared.training.phase);
}
