/** What depends on the notebook application around the widget, each with its reason. */

import type { AnyModel } from "@anywidget/types";

type Signal = { connect(slot: Slot): void; disconnect(slot: Slot): void };
type Slot = (sender: unknown, value: unknown) => void;
type Cell = { toJSON(): unknown };

/** The notebook's document, which JupyterLab and Notebook 7 hang on their widget manager. */
type Context = {
  sessionContext: { statusChanged: Signal; connectionStatusChanged: Signal; kernelChanged: Signal };
  model: { sharedModel: { cells: Cell[]; insertCell(index: number, cell: object): void } };
};

function contextOf(model: AnyModel) {
  return (model.widget_manager as { context?: Context } | undefined)?.context;
}

export function watchKernel(
  model: AnyModel,
  signal: AbortSignal,
  { lost, reconnected }: { lost(): void; reconnected(): void },
) {
  model.on("comm:close", lost);
  const session = contextOf(model)?.sessionContext;
  if (!session) return;
  const listen = (source: Signal, slot: Slot) => {
    source.connect(slot);
    signal.addEventListener("abort", () => source.disconnect(slot));
  };
  // A kernel that restarts or dies closes none of its comms.
  listen(session.kernelChanged, lost);
  listen(session.statusChanged, (_, status) => {
    if (["restarting", "autorestarting", "dead"].includes(status as string)) lost();
  });
  listen(session.connectionStatusChanged, (_, status) => {
    if (status === "connected") reconnected();
  });
}

export function canInsertCell(model: AnyModel) {
  return contextOf(model) !== undefined;
}

/** Add a code cell below the one that shows `root`, or at the end if no cell does. */
export function insertCell(model: AnyModel, root: HTMLElement, source: string) {
  const notebook = contextOf(model)?.model.sharedModel;
  const own = root.closest<HTMLElement>(".jp-Cell")?.dataset.windowedListIndex;
  const index = own === undefined ? notebook?.cells.length : Number(own) + 1;
  notebook?.insertCell(index ?? 0, { cell_type: "code", source });
}

/** Keep the notebook's shortcuts (`a`, `b`, `dd`, `z`) and its context menu out of the designer. */
export function shieldFromNotebook(element: HTMLElement, signal: AbortSignal) {
  // Lumino reads the mark on the event's target, from a listener on the document.
  const mark = (event: KeyboardEvent) => {
    if (!(event.target instanceof Element) || !element.contains(event.target)) return;
    const saves = (event.ctrlKey || event.metaKey) && event.key === "s";
    const runs = event.shiftKey && event.key === "Enter";
    event.target.toggleAttribute("data-lm-suppress-shortcuts", !saves && !runs);
  };
  window.addEventListener("keydown", mark, { capture: true, signal });
  const keepMenu = (event: Event) => {
    event.stopPropagation();
    if (!(event.target as Element).closest("input, textarea")) event.preventDefault();
  };
  element.addEventListener("contextmenu", keepMenu, { signal });
}

/** When the focused control goes away, the notebook would take the keys: `add` deletes a cell. */
export function keepFocus(element: HTMLElement, signal: AbortSignal, refocus: () => void) {
  let focused: Element | null = null;
  // Not every browser says that a removed element has lost the focus.
  const observer = new MutationObserver(() => check());
  const check = () => {
    if (!focused || focused === document.activeElement) return;
    const isLost = !focused.isConnected && !element.contains(document.activeElement);
    focused = null;
    observer.disconnect();
    if (isLost) refocus();
  };
  const watch = ({ target }: Event) => {
    focused = target as Element;
    observer.disconnect();
    // The canvas never goes away, and its nodes change too often to be watched for nothing.
    if (!focused.matches(".cc-canvas"))
      observer.observe(element, { childList: true, subtree: true });
  };
  element.addEventListener("focusin", watch, { signal });
  element.addEventListener("focusout", () => queueMicrotask(check), { signal });
  signal.addEventListener("abort", () => observer.disconnect());
}

/** JupyterLab names its theme on the page's body. */
export function watchTheme(changed: () => void) {
  const observer = new MutationObserver(changed);
  observer.observe(document.body, { attributeFilter: ["data-jp-theme-name"] });
  return observer;
}

export function download(name: string, content: DataView) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([content as DataView<ArrayBuffer>]));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
