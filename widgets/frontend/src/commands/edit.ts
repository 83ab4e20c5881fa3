/** Undo and the clipboard. */

import * as icons from "lucide-react";
import type { Editor } from "../editor/editor";
import type { Card } from "../protocol";
import { remove, spotBySelection } from "./build";
import type { Command } from "./command";
import { ids, needsSome } from "./conditions";

/** Shared by all designers in this browser, and needing no permission. */
const CLIPBOARD = "cellcraft.clipboard";

async function copy(editor: Editor, weights = false) {
  localStorage.setItem(CLIPBOARD, await editor.ask("copy", { nodes: ids(editor), weights }));
}

export const EDIT = {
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
  copyWithWeights: {
    label: "Copy with weights",
    icon: icons.CopyCheck,
    keys: ["Alt+Shift+C"],
    obstacle: needsSome,
    run: (editor) => copy(editor, true),
  },
  cut: {
    label: "Cut",
    icon: icons.Scissors,
    keys: ["Ctrl+X"],
    obstacle: needsSome,
    run: (editor) => copy(editor, true).then(() => remove(editor)),
  },
  paste: {
    label: "Paste",
    icon: icons.ClipboardPaste,
    keys: ["Ctrl+V"],
    obstacle: () => !localStorage.getItem(CLIPBOARD) && "Copy some nodes first.",
    run: (editor) =>
      editor.edit("paste", {
        text: localStorage.getItem(CLIPBOARD) ?? "",
        spot: spotBySelection(editor),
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
