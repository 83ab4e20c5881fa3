/** Every command, once. The keys, the buttons, the context menu and the help are made from this. */

import { Keyboard } from "lucide-react";
import type { Editor } from "../editor/editor";
import { Help } from "../overlays/Help";
import { BUILD } from "./build";
import type { Command } from "./command";
import { EDIT } from "./edit";
import { FILES } from "./files";
import { INSIDE } from "./inside";
import { LOOK } from "./look";
import { NETWORK } from "./network";
import { STRUCTURE } from "./structure";
import { TRAINING } from "./training";

const help: Command = {
  label: "Keys",
  icon: Keyboard,
  keys: ["?"],
  immediate: true,
  run: (editor) => editor.show(<Help sections={sectionsFor(editor)} />),
};

const SECTIONS: Record<string, Record<string, Command>> = {
  Build: BUILD,
  Edit: EDIT,
  Structure: STRUCTURE,
  Look: { ...LOOK, ...INSIDE, help },
  Network: { ...TRAINING, ...NETWORK, ...FILES },
};
const ALL = {
  ...BUILD,
  ...EDIT,
  ...STRUCTURE,
  ...LOOK,
  ...INSIDE,
  help,
  ...TRAINING,
  ...NETWORK,
  ...FILES,
};
export type CommandId = keyof typeof ALL;
export const COMMANDS: Record<CommandId, Command> = ALL;

const { tidy: _tidy, palette: _palette, ...READING } = { ...LOOK, help };

/** The commands that a view has, under their headings. An exported page can only be looked at. */
export function sectionsFor({ view }: Editor): typeof SECTIONS {
  return view.isPage ? { Look: READING } : SECTIONS;
}

export const commandsFor = (editor: Editor) =>
  Object.values(sectionsFor(editor)).flatMap((section) => Object.values(section));
