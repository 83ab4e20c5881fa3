import { COMMANDS, type CommandId, commandsFor } from "../commands";
import { perform } from "../commands/command";
import { useEditor, useView } from "../editor/editor";
import { keyLabel } from "../overlays/CommandRow";

type Props = { id: CommandId; labelled?: boolean | string; className?: string; pressed?: boolean };

/** A button that cannot act stays focusable, and says why in its tooltip and when pressed. */
export function CommandButton({ id, labelled, className = "", pressed }: Props) {
  const editor = useEditor();
  const command = COMMANDS[id];
  const isOffered = commandsFor(editor).includes(command);
  const obstacle = useView(() => isOffered && command.obstacle?.(editor));
  if (!isOffered) return null;
  return (
    <button
      type="button"
      className={`${labelled ? "cc-button" : "cc-icon"} ${className}`}
      aria-label={command.label}
      aria-disabled={Boolean(obstacle)}
      aria-pressed={pressed}
      title={`${command.label} (${keyLabel(command.keys[0] ?? "")})${obstacle ? `. ${obstacle}` : ""}`}
      onClick={() => {
        editor.focus();
        perform(editor, command);
      }}
    >
      <command.icon />
      {labelled && <span>{labelled === true ? command.label : labelled}</span>}
    </button>
  );
}
