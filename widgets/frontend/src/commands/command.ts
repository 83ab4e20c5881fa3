/** What a command is, and how one is run. */

import type { LucideIcon } from "lucide-react";
import type { ReactElement } from "react";
import type { Editor } from "../editor/editor";
import { askInTurn } from "../overlays/TypeAhead";

export type Command = {
  label: string;
  icon: LucideIcon;
  /** Plain letters add nodes, so no command has one. "Ctrl" is ⌘ on a Mac. */
  keys: string[];
  /** Why it cannot run now, if it cannot. */
  obstacle?(editor: Editor): string | false;
} & (
  | {
      /** It does not depend on edits under way, so it does not wait for its turn. */
      immediate?: true;
      run(editor: Editor): unknown;
    }
  | {
      /** The Dialog or Picker whose answer completes it, if one is needed. */
      ask(editor: Editor): ReactElement | undefined;
    }
);

export function perform(editor: Editor, command: Command) {
  const unlessHindered = <Result>(go: (editor: Editor) => Result) => {
    const obstacle = command.obstacle?.(editor);
    if (!obstacle) return go(editor);
    editor.say(obstacle);
  };
  if ("ask" in command) askInTurn(editor, command.label, () => unlessHindered(command.ask));
  else if (command.immediate) unlessHindered(command.run);
  else editor.inTurn(() => unlessHindered(command.run));
}
