/** What a command is, and how one is run. */

import type { LucideIcon } from "lucide-react";
import type { Editor } from "../editor/editor";

export type Command = {
  label: string;
  icon: LucideIcon;
  /** Plain letters add nodes, so no command has one. "Ctrl" is ⌘ on a Mac. */
  keys: string[];
  /** Why it cannot run now, if it cannot. */
  obstacle?(editor: Editor): string | false;
  /** It needs nothing from Python, so it does not wait for its turn. */
  immediate?: true;
  run(editor: Editor): unknown;
};

export function perform(editor: Editor, command: Command) {
  const attempt = () => {
    const obstacle = command.obstacle?.(editor);
    return obstacle ? editor.say(obstacle) : command.run(editor);
  };
  if (command.immediate) attempt();
  else editor.inTurn(attempt);
}
