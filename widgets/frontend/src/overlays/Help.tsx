import type { Command } from "../commands/command";
import { useView } from "../editor/editor";
import { CommandRow, keyLabel } from "./CommandRow";
import { Popover } from "./Popover";

export function Help({ sections }: { sections: Record<string, Record<string, Command>> }) {
  const editing = { "Add a node": "type its name", "Move a node": "Ctrl+arrows" };
  const basics = {
    ...(!useView((view) => view.isPage) && editing),
    "Select a neighbour": "arrows",
    "Select more": "Shift+arrows",
    "Select an area": "Shift+drag",
    Zoom: "Ctrl+wheel",
    "Open a tab": "Alt+1, 2, …",
    "Back to the canvas": "Escape",
  };
  return (
    <Popover label="Keys" className="cc-help">
      <div className="cc-columns">
        <section>
          <h4>Basics</h4>
          {Object.entries(basics).map(([label, keys]) => (
            <div className="cc-command" key={label}>
              <span>{label}</span>
              <kbd>{keyLabel(keys)}</kbd>
            </div>
          ))}
        </section>
        {Object.entries(sections).map(([title, commands]) => (
          <section key={title}>
            <h4>{title}</h4>
            {Object.entries(commands).map(([id, command]) => (
              <CommandRow key={id} command={command} />
            ))}
          </section>
        ))}
      </div>
    </Popover>
  );
}
