import type { KeyboardEvent } from "react";
import { commandsFor } from "../commands";
import { entryPicker } from "../commands/build";
import { perform } from "../commands/command";
import { tabsOf, toggleTab } from "../panels/Drawer";
import type { Point } from "../protocol";
import type { Editor } from "./editor";
import { shift, step } from "./navigation";

const ARROWS: Record<string, Point> = {
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
};

/** The event as commands spell their keys. */
function chord(event: KeyboardEvent) {
  // Some keyboards type [ and ] with AltGr, which reports itself as Ctrl and Alt.
  if (event.getModifierState("AltGraph")) return event.key;
  const control = event.ctrlKey || event.metaKey;
  // With Alt, a Mac types another character, so there the place of the key decides.
  const placed =
    event.altKey && !/^[ -~]$/.test(event.key) && /^(?:Key|Digit)(.)$/.exec(event.code)?.[1];
  const key = placed || (event.key === " " ? "Space" : event.key);
  const name = key.length === 1 ? key.toUpperCase() : key;
  const shift = event.shiftKey && /^[A-Z]/.test(name);
  return [control && "Ctrl", event.altKey && "Alt", shift && "Shift", name]
    .filter(Boolean)
    .join("+");
}

function actionFor(editor: Editor, event: KeyboardEvent): (() => void) | undefined {
  const target = event.target as HTMLElement;
  const keys = chord(event);
  const onCanvas = target.matches(".cc-canvas, .cc-root");
  if (keys === "Escape") return onCanvas ? () => editor.select([]) : () => editor.focus();
  const tab = Object.keys(tabsOf(editor.view)).find((_, index) => keys === `Alt+${index + 1}`);
  if (target.matches("input:not([type=checkbox]), textarea")) return;
  if (tab) return () => toggleTab(editor, tab);
  const isChord = keys.startsWith("Ctrl+") || keys.startsWith("Alt+") || keys === "?";
  const copiesText = keys === "Ctrl+C" && !onCanvas && !document.getSelection()?.isCollapsed;
  if ((!onCanvas && !isChord) || copiesText) return;

  const command = commandsFor(editor).find((each) => each.keys.includes(keys));
  if (command) return () => perform(editor, command);
  const arrow = ARROWS[event.key];
  if (arrow && !isChord) return () => editor.soon(() => step(editor, arrow, event.shiftKey));
  if (editor.view.isPage) return;
  if (arrow && keys === `Ctrl+${event.key}`) return () => editor.inTurn(() => shift(editor, arrow));
  // Letters that are meant for a field which the inspector still waits for add no node.
  if (/^\p{L}$/u.test(event.key) && !isChord && !editor.view.editing)
    return () => editor.show(entryPicker(editor, { typed: event.key }));
}

export function handleKey(editor: Editor, event: KeyboardEvent) {
  const action =
    editor.view.overlay || event.defaultPrevented ? undefined : actionFor(editor, event);
  if (!action) return;
  event.preventDefault();
  event.stopPropagation();
  action();
}
