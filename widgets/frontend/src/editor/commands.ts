/** Every action, once. The keys, the buttons, the context menu and the help are made from this. */

import * as icons from "lucide-react";
import { isContainer } from "../canvas/geometry";
import type { Card } from "../protocol";
import {
  first,
  hasWeights,
  ids,
  isTraining,
  needsContainer,
  needsMember,
  needsNode,
  needsOne,
  needsSome,
} from "./conditions";
import type { Editor } from "./editor";
import { chooseExport, chooseFiles, saveAs } from "./files";
import * as prompts from "./prompts";

export type Command = {
  label: string;
  icon: icons.LucideIcon;
  /** Plain letters add nodes, so no command has one. "Ctrl" is ⌘ on a Mac. */
  keys: string[];
  /** Why it cannot run now, if it cannot. */
  obstacle?(editor: Editor): string | false;
  run(editor: Editor): unknown;
};

/** Shared by all designers in this browser, and needing no permission. */
const CLIPBOARD = "cellcraft.clipboard";

async function copy(editor: Editor) {
  localStorage.setItem(CLIPBOARD, await editor.ask("copy", { nodes: ids(editor) }));
}

function remove(editor: Editor) {
  const wires = editor.view.selectedWires.filter((id) => editor.shared.wires[id]);
  return editor.edit("remove", { nodes: ids(editor), wires });
}

const BUILD = {
  add: {
    label: "Add a node",
    icon: icons.Plus,
    keys: ["Insert"],
    run: (editor) => prompts.pickEntry(editor),
  },
  branch: {
    label: "Add a branch",
    icon: icons.GitBranch,
    keys: ["Alt+B"],
    obstacle: needsOne("node with an output", (card) => card.outputs.length > 0),
    run: (editor) =>
      prompts.pickEntry(editor, { spot: { from: { node: first(editor).id, output: 0 } } }),
  },
  edit: {
    label: "Edit attributes",
    icon: icons.SlidersHorizontal,
    keys: ["Enter"],
    obstacle: needsOne("node", () => true),
    run: prompts.editSelected,
  },
  rename: {
    label: "Rename",
    icon: icons.Pencil,
    keys: ["F2"],
    obstacle: needsNode,
    run: (editor) => prompts.rename(editor, first(editor)),
  },
  connect: {
    label: "Connect to",
    icon: icons.Cable,
    keys: ["Alt+C"],
    obstacle: needsOne("node with an output", (card) => card.outputs.length > 0),
    run: (editor) => prompts.pickTarget(editor, first(editor)),
  },
  disconnect: {
    label: "Disconnect inputs",
    icon: icons.Unplug,
    keys: ["Alt+X"],
    obstacle: needsOne("node with an input", (card) => card.inputs.length > 0),
    run: (editor) => {
      const wires = Object.entries(editor.shared.wires).filter(
        ([, { target }]) => target === first(editor).id,
      );
      return editor.edit("remove", { nodes: [], wires: wires.map(([id]) => id) });
    },
  },
  remove: {
    label: "Delete",
    icon: icons.Trash2,
    keys: ["Delete", "Backspace"],
    obstacle: (editor) => editor.view.selectedWires.length === 0 && needsSome(editor),
    run: remove,
  },
  removeOnward: {
    label: "Delete from here on",
    icon: icons.ScissorsLineDashed,
    keys: ["Shift+Delete"],
    obstacle: needsNode,
    run: (editor) => editor.edit("cut_before", { node: first(editor).id }),
  },
  note: {
    label: "Add a sticky note",
    icon: icons.StickyNote,
    keys: ["Alt+N"],
    run: (editor) => prompts.writeNote(editor),
  },
} satisfies Record<string, Command>;

const EDIT = {
  undo: {
    label: "Undo",
    icon: icons.Undo2,
    keys: ["Ctrl+Z"],
    obstacle: ({ shared }) => !shared.outline.canUndo && "There is nothing to undo.",
    run: (editor) => editor.edit("undo", {}),
  },
  redo: {
    label: "Redo",
    icon: icons.Redo2,
    keys: ["Ctrl+Shift+Z", "Ctrl+Y"],
    obstacle: ({ shared }) => !shared.outline.canRedo && "There is nothing to redo.",
    run: (editor) => editor.edit("redo", {}),
  },
  copy: { label: "Copy", icon: icons.Copy, keys: ["Ctrl+C"], obstacle: needsSome, run: copy },
  cut: {
    label: "Cut",
    icon: icons.Scissors,
    keys: ["Ctrl+X"],
    obstacle: needsSome,
    run: (editor) => copy(editor).then(() => remove(editor)),
  },
  paste: {
    label: "Paste",
    icon: icons.ClipboardPaste,
    keys: ["Ctrl+V"],
    obstacle: () => !localStorage.getItem(CLIPBOARD) && "Copy some nodes first.",
    run: (editor) =>
      editor.edit("paste", {
        text: localStorage.getItem(CLIPBOARD) ?? "",
        spot: prompts.spotBySelection(editor),
      }),
  },
  duplicate: {
    label: "Duplicate",
    icon: icons.CopyPlus,
    keys: ["Ctrl+D"],
    obstacle: needsSome,
    run: (editor) => editor.edit("duplicate", { nodes: ids(editor) }),
  },
  selectAll: {
    label: "Select all layers",
    icon: icons.SquareDashed,
    keys: ["Ctrl+A"],
    run: (editor) => {
      const isLayer = ({ parent, kind }: Card) =>
        !parent && !["input", "output", "note"].includes(kind);
      editor.select(
        Object.values(editor.shared.cards)
          .filter(isLayer)
          .map(({ id }) => id),
      );
    },
  },
} satisfies Record<string, Command>;

const STRUCTURE = {
  makeCell: {
    label: "Make a Cell",
    icon: icons.Box,
    keys: ["Ctrl+G"],
    obstacle: needsSome,
    run: (editor) => prompts.group(editor, "block"),
  },
  makeSequential: {
    label: "Make a SequentialCell",
    icon: icons.Rows3,
    keys: ["Alt+S"],
    obstacle: needsSome,
    run: (editor) => prompts.group(editor, "sequential"),
  },
  makeList: {
    label: "Make a CellList",
    icon: icons.List,
    keys: ["Alt+L"],
    obstacle: needsSome,
    run: (editor) => prompts.group(editor, "list"),
  },
  ungroup: {
    label: "Ungroup",
    icon: icons.Ungroup,
    keys: ["Ctrl+Shift+G"],
    obstacle: needsContainer,
    run: (editor) => editor.edit("ungroup", { node: first(editor).id }),
  },
  repeat: {
    label: "Repeat",
    icon: icons.Repeat,
    keys: ["Alt+R"],
    obstacle: needsNode,
    run: (editor) => prompts.repeat(editor, first(editor)),
  },
  callAgain: {
    label: "Call again",
    icon: icons.IterationCw,
    keys: ["Alt+K"],
    obstacle: needsOne("layer or Cell", ({ kind }) =>
      ["layer", "block", "sequential", "reuse"].includes(kind),
    ),
    run: (editor) => editor.edit("call_again", { node: first(editor).id }),
  },
  moveInto: {
    label: "Move into",
    icon: icons.FolderInput,
    keys: ["Alt+M"],
    obstacle: needsSome,
    run: prompts.pickContainer,
  },
  earlier: {
    label: "Move earlier",
    icon: icons.ArrowUp,
    keys: ["Alt+ArrowUp"],
    obstacle: needsMember,
    run: (editor) => editor.edit("nudge", { node: first(editor).id, by: -1 }),
  },
  later: {
    label: "Move later",
    icon: icons.ArrowDown,
    keys: ["Alt+ArrowDown"],
    obstacle: needsMember,
    run: (editor) => editor.edit("nudge", { node: first(editor).id, by: 1 }),
  },
  freeze: {
    label: "Freeze or unfreeze",
    icon: icons.Snowflake,
    keys: ["Alt+Z"],
    obstacle: (editor) => !editor.selected.some(hasWeights) && "Select a node with weights first.",
    run: (editor) => {
      const cards = editor.selected.filter(hasWeights);
      return editor.edit("freeze", {
        nodes: cards.map(({ id }) => id),
        frozen: !cards.every(({ frozen }) => frozen),
      });
    },
  },
  share: {
    label: "Share or unshare weights",
    icon: icons.Link2,
    keys: ["Alt+W"],
    obstacle: needsOne("node with weights", (card) => hasWeights(card) || card.shares !== null),
    run: (editor) =>
      first(editor).shares
        ? editor.edit("share", { node: first(editor).id, other: null })
        : prompts.pickOwner(editor, first(editor)),
  },
} satisfies Record<string, Command>;

const LOOK = {
  fold: {
    label: "Collapse or expand",
    icon: icons.ChevronsDownUp,
    keys: ["Space"],
    obstacle: (editor) => !editor.selected.some(isContainer) && "Select a container first.",
    run: (editor) => {
      const cards = editor.selected.filter(isContainer);
      return editor.edit("fold", { nodes: cards.map(({ id }) => id), open: !cards[0]?.open });
    },
  },
  enter: {
    label: "Step inside",
    icon: icons.LogIn,
    keys: ["]"],
    obstacle: needsContainer,
    run: (editor) => editor.edit("enter", { node: first(editor).id }),
  },
  leave: {
    label: "Step out",
    icon: icons.LogOut,
    keys: ["["],
    obstacle: ({ shared }) => shared.outline.trail.length < 2 && "This is the whole network.",
    run: (editor) => editor.edit("enter", { node: editor.shared.outline.trail.at(-2)?.id ?? null }),
  },
  find: { label: "Find", icon: icons.Search, keys: ["Ctrl+F", "/"], run: prompts.find },
  tidy: {
    label: "Tidy",
    icon: icons.WandSparkles,
    keys: ["Alt+T"],
    run: (editor) => editor.edit("tidy", {}).then(() => editor.camera.fitReadably()),
  },
  fit: { label: "Fit", icon: icons.Scan, keys: ["0"], run: ({ camera }) => camera.fit() },
  zoomIn: {
    label: "Zoom in",
    icon: icons.Plus,
    keys: ["+", "="],
    run: ({ camera }) => camera.flow?.zoomIn(),
  },
  zoomOut: {
    label: "Zoom out",
    icon: icons.Minus,
    keys: ["-"],
    run: ({ camera }) => camera.flow?.zoomOut(),
  },
  palette: {
    label: "Show or hide the palette",
    icon: icons.PanelLeft,
    keys: ["Alt+P"],
    run: (editor) => editor.set({ paletteOpen: !editor.view.paletteOpen }),
  },
  inspector: {
    label: "Show or hide the inspector",
    icon: icons.PanelRight,
    keys: ["Alt+I"],
    run: (editor) => editor.set({ inspectorOpen: !editor.view.inspectorOpen }),
  },
  fullScreen: {
    label: "Full screen",
    icon: icons.Maximize,
    keys: ["Alt+Enter"],
    run: ({ view, element }) =>
      view.fullScreen ? document.exitFullscreen() : element.requestFullscreen(),
  },
  help: { label: "Keys", icon: icons.Keyboard, keys: ["?"], run: prompts.showHelp },
} satisfies Record<string, Command>;

const NETWORK = {
  train: {
    label: "Train",
    icon: icons.Play,
    keys: ["Ctrl+Enter"],
    obstacle: (editor) => isTraining(editor) && "It is training already.",
    run: (editor) => {
      if (editor.view.tab !== "Inside") editor.set({ tab: "Training" });
      return editor.edit("train", {});
    },
  },
  pause: {
    label: "Pause",
    icon: icons.Pause,
    keys: ["Ctrl+,"],
    obstacle: (editor) => !isTraining(editor) && "It is not training.",
    run: (editor) => editor.edit("pause", {}),
  },
  step: {
    label: "Step",
    icon: icons.StepForward,
    keys: ["Ctrl+;"],
    obstacle: (editor) => isTraining(editor) && "Pause the training first.",
    run: (editor) => editor.edit("step", {}),
  },
  stop: {
    label: "Stop",
    icon: icons.Square,
    keys: ["Ctrl+."],
    obstacle: (editor) =>
      !isTraining(editor) && editor.shared.training.phase !== "paused" && "It is not training.",
    run: (editor) => editor.edit("stop", {}),
  },
  device: { label: "Choose the device", icon: icons.Cpu, keys: ["Alt+U"], run: prompts.pickDevice },
  resetWeights: {
    label: "Reset weights",
    icon: icons.RotateCcw,
    keys: ["Alt+0"],
    obstacle: (editor) => isTraining(editor) && "Pause or stop the training first.",
    run: (editor) => editor.edit("reset_weights", {}),
  },
  asOperators: {
    label: "Convert to GE operators",
    icon: icons.Workflow,
    keys: ["Alt+O"],
    obstacle: (editor) => isTraining(editor) && "Pause or stop the training first.",
    run: (editor) => editor.edit("as_operators", {}),
  },
  template: {
    label: "Start from a template",
    icon: icons.LayoutTemplate,
    keys: ["Alt+A"],
    run: prompts.pickTemplate,
  },
  open: { label: "Open a file", icon: icons.FolderOpen, keys: ["Ctrl+O"], run: chooseFiles },
  saveAs: { label: "Save as", icon: icons.Save, keys: ["Alt+V"], run: saveAs },
  export: { label: "Export", icon: icons.Download, keys: ["Ctrl+E"], run: chooseExport },
} satisfies Record<string, Command>;

export const SECTIONS: Record<string, Record<string, Command>> = {
  Build: BUILD,
  Edit: EDIT,
  Structure: STRUCTURE,
  Look: LOOK,
  Network: NETWORK,
};
const ALL = { ...BUILD, ...EDIT, ...STRUCTURE, ...LOOK, ...NETWORK };
export type CommandId = keyof typeof ALL;
export const COMMANDS: Record<CommandId, Command> = ALL;

/** These need nothing from Python, so they work while it is busy. */
const IMMEDIATE: Command[] = [
  LOOK.fit,
  LOOK.zoomIn,
  LOOK.zoomOut,
  LOOK.palette,
  LOOK.inspector,
  LOOK.fullScreen,
  LOOK.help,
  NETWORK.open,
];

export function perform(editor: Editor, command: Command) {
  const attempt = () => {
    const obstacle = command.obstacle?.(editor);
    return obstacle ? editor.say(obstacle) : command.run(editor);
  };
  if (IMMEDIATE.includes(command)) attempt();
  else editor.inTurn(attempt);
}
