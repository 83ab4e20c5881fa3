/** Every command, once. The keys, the buttons, the context menu and the help are made from this. */

import { Keyboard } from "lucide-react";
import { Help } from "../overlays/Help";
import { BUILD } from "./build";
import type { Command } from "./command";
import { EDIT } from "./edit";
import { FILES } from "./files";
import { LOOK } from "./look";
import { NETWORK } from "./network";
import { STRUCTURE } from "./structure";
import { TRAINING } from "./training";

const help: Command = {
  label: "Keys",
  icon: Keyboard,
  keys: ["?"],
  immediate: true,
  run: (editor) => editor.show(<Help sections={SECTIONS} />),
};

export const SECTIONS: Record<string, Record<string, Command>> = {
  Build: BUILD,
  Edit: EDIT,
  Structure: STRUCTURE,
  Look: { ...LOOK, help },
  Network: { ...TRAINING, ...NETWORK, ...FILES },
};
const ALL = { ...BUILD, ...EDIT, ...STRUCTURE, ...LOOK, help, ...TRAINING, ...NETWORK, ...FILES };
export type CommandId = keyof typeof ALL;
export const COMMANDS: Record<CommandId, Command> = ALL;
