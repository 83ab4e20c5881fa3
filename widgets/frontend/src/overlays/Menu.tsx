import { sectionsFor } from "../commands";
import type { Command } from "../commands/command";
import { type Editor, useEditor } from "../editor/editor";
import { CommandRow } from "./CommandRow";
import { type Anchor, Popover } from "./Popover";

const FOR_NOTHING = [
  "add",
  "note",
  "paste",
  "selectAll",
  "leave",
  "tidy",
  "asLayers",
  "asOperators",
  "adapt",
  "fit",
  "template",
  "saveAs",
];
const NOT_FOR_A_SELECTION = ["undo", "redo", "leave"];

/** The context menu: what can be done to the selection, or to the canvas. */
function Menu({ near }: { near: Anchor }) {
  const editor = useEditor();
  const hasSelection = editor.selected.length + editor.view.selectedWires.length > 0;
  const sections = Object.entries(sectionsFor(editor)).filter(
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

export function showMenu(editor: Editor, { clientX, clientY }: Anchor) {
  editor.show(<Menu near={{ clientX, clientY }} />);
}
