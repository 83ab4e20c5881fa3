import { type Command, perform } from "../commands/command";
import { useEditor } from "../editor/editor";

export function keyLabel(keys: string) {
  const named = keys.replace("ArrowUp", "↑").replace("ArrowDown", "↓");
  return /Mac/.test(navigator.platform) ? named.replace("Ctrl+", "⌘").replace("Alt+", "⌥") : named;
}

export function CommandRow({ command }: { command: Command }) {
  const editor = useEditor();
  return (
    <button
      type="button"
      className="cc-command"
      onClick={() => {
        editor.dismiss();
        perform(editor, command);
      }}
    >
      <command.icon />
      <span>{command.label}</span>
      <kbd>{keyLabel(command.keys[0] ?? "")}</kbd>
    </button>
  );
}
