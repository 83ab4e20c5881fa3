/**
 * A command's question depends on the edits before it, which a busy kernel has not yet made. What
 * is typed meanwhile is kept as its answer, where it would otherwise reach the canvas as keys.
 */

import { cloneElement, type ReactElement } from "react";
import { type Editor, useEditor } from "../editor/editor";
import { MOVES } from "./Picker";
import { Popover } from "./Popover";

/** `moved` counts the rows that arrow keys have gone down a list since the text last changed. */
type Typed = { text: string; moved: number; isEntered: boolean };

/** An overlay that asks for a line of text, and can take that line without being shown. */
type Question = ReactElement<{ typed?: string; moved?: number }> & {
  type: { answer(editor: Editor, props: unknown, text: string, moved: number): Promise<unknown> };
};

function TypeAhead({ title, typed }: { title: string; typed: Typed }) {
  const editor = useEditor();
  return (
    <Popover label={title} className="cc-dialog">
      <h4>{title}</h4>
      <input
        aria-label={title}
        spellCheck={false}
        onChange={({ target }) => {
          typed.text = target.value;
          typed.moved = 0;
        }}
        onKeyDown={({ key }) => {
          typed.moved += MOVES[key] ?? 0;
          if (key !== "Enter") return;
          typed.isEntered = true;
          editor.dismiss();
        }}
      />
      <p className="cc-quiet">This applies after the edits that are waiting for the kernel.</p>
    </Popover>
  );
}

/** Show the question that `ask` gives in its turn. If that is not now, take its answer ahead. */
export function askInTurn(editor: Editor, title: string, ask: () => ReactElement | undefined) {
  if (!editor.turns.isBusy) return editor.show(ask());
  const typed = { text: "", moved: 0, isEntered: false };
  const standIn = <TypeAhead title={title} typed={typed} />;
  editor.show(standIn);
  editor.inTurn(() => {
    const isOpen = editor.view.overlay === standIn;
    if (isOpen) editor.dismiss();
    const question =
      (isOpen || typed.isEntered) && (editor.turns.ahead(ask) as Question | undefined);
    if (!question) return;
    const { text, moved } = typed;
    if (isOpen) return editor.show(cloneElement(question, { typed: text || undefined, moved }));
    return question.type.answer(editor, question.props, text, moved);
  });
}
