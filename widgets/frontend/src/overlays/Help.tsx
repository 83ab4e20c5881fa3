import { SECTIONS } from "../editor/commands";
import { TABS } from "../panels/Drawer";
import { CommandRow, keyLabel } from "./Menu";
import { Popover } from "./Popover";

export function Help() {
  const basics = {
    "Add a node": "type its name",
    "Select a neighbour": "arrows",
    "Select more": "Shift+arrows",
    "Move a node": "Ctrl+arrows",
    "Select an area": "Shift+drag",
    Zoom: "Ctrl+wheel",
    "Open a tab": `Alt+1…${Object.keys(TABS).length}`,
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
        {Object.entries(SECTIONS).map(([title, commands]) => (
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
