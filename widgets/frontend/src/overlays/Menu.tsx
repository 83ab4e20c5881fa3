import { type Command, perform, SECTIONS } from "../editor/commands";
import { useEditor } from "../editor/editor";
import { type Anchor, Popover } from "./Popover";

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

const FOR_NOTHING = [
  "add",
  "note",
  "paste",
  "selectAll",
  "leave",
  "tidy",
  "asOperators",
  "fit",
  "template",
  "saveAs",
];
const NOT_FOR_A_SELECTION = ["undo", "redo", "leave"];

/** The context menu: what can be done to the selection, or to the canvas. */
export function Menu({ near }: { near: Anchor }) {
  const editor = useEditor();
  const hasSelection = editor.selected.length + editor.view.selectedWires.length > 0;
  const sections = Object.entries(SECTIONS).filter(
    ([title]) => !hasSelection || title !== "Network",
  );
  const belongs = ([id, { obstacle }]: [string, Command]) =>
    !obstacle?.(editor) &&
    (hasSelection
      ? id === "add" || (obstacle && !NOT_FOR_A_SELECTION.includes(id))
      : FOR_NOTHING.includes(id));
  return (
    <Popover label="Actions" near={near} className="cc-menu">
      {sections.map(([title, commands]) => (
        <div key={title}>
          {Object.entries(commands)
            .filter(belongs)
            .map(([id, command]) => (
              <CommandRow key={id} command={command} />
            ))}
        </div>
      ))}
    </Popover>
  );
}
