/** What depends on the notebook application around the widget, each with its reason. */

import type { AnyModel } from "@anywidget/types";

export const MODIFIERS = ["Shift", "Control", "Alt", "Meta"];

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

/** The page or, in marimo, the shadow root: where styles, ids and the focus are looked up. */
export function scopeOf(element: Element) {
  return element.getRootNode() as Document | ShadowRoot;
}

/** Give the element's scope these styles, once for each `name`. */
export function addStyles(element: Element, name: string, textContent: string) {
  const scope = scopeOf(element);
  const home = scope instanceof ShadowRoot ? scope : document.head;
  if (home.querySelector(`style[data-cellcraft="${name}"]`)) return;
  const style = Object.assign(document.createElement("style"), { textContent });
  style.dataset.cellcraft = name;
  home.append(style);
}

/** The still picture of a designer is for readers without a kernel, and is an output of its own. */
export function hideStill(channel: string, signal: AbortSignal) {
  const still = `.cellcraft-still[data-channel="${CSS.escape(channel)}"]`;
  const textContent = `${still}, .jp-OutputArea-child:has(${still}) { display: none; }`;
  const style = Object.assign(document.createElement("style"), { textContent });
  document.head.append(style);
  signal.addEventListener("abort", () => style.remove());
}

/** Keep the notebook's shortcuts (`a`, `b`, `dd`, `z`) and its context menu out of the designer. */
export function shieldFromNotebook(element: HTMLElement, signal: AbortSignal) {
  const isNotebooks = ({ key, ctrlKey, metaKey, shiftKey }: KeyboardEvent) =>
    ((ctrlKey || metaKey) && key === "s") || (shiftKey && key === "Enter");
  // Lumino reads the mark on the event's target, from a listener on the document.
  const mark = (event: KeyboardEvent) => {
    if (!(event.target instanceof Element) || !element.contains(event.target)) return;
    event.target.toggleAttribute("data-lm-suppress-shortcuts", !isNotebooks(event));
  };
  window.addEventListener("keydown", mark, { capture: true, signal });
  // Other hosts wait for the key to reach them. The canvas, too, hears of modifiers only out there.
  const keepKey = (event: KeyboardEvent) => {
    if (!isNotebooks(event) && !MODIFIERS.includes(event.key)) event.stopPropagation();
  };
  element.addEventListener("keydown", keepKey, { signal });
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
    const { activeElement } = scopeOf(element);
    if (!focused || focused === activeElement) return;
    const isLost = !focused.isConnected && !element.contains(activeElement);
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

/** JupyterLab says whether its theme is dark. Elsewhere, light text means a dark page. */
function isDark(element: HTMLElement) {
  const said = document.body.dataset.jpThemeLight;
  if (said) return said === "false";
  const paint = new OffscreenCanvas(1, 1).getContext("2d") as OffscreenCanvasRenderingContext2D;
  paint.fillStyle = getComputedStyle(element).color;
  paint.fillRect(0, 0, 1, 1);
  const [red = 0, green = 0, blue = 0] = paint.getImageData(0, 0, 1, 1).data;
  return red + green + blue > 3 * 128;
}

/** Keep `data-theme` on the element. Hosts switch themes by an attribute of the page or its body. */
export function followTheme(element: HTMLElement, signal: AbortSignal) {
  const follow = () => {
    element.dataset.theme = isDark(element) ? "dark" : "light";
  };
  const observer = new MutationObserver(follow);
  for (const each of [document.documentElement, document.body])
    observer.observe(each, { attributes: true });
  signal.addEventListener("abort", () => observer.disconnect());
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", follow, { signal });
  follow();
}

/** For what is painted and not styled: call `changed` when the theme around it may have changed. */
export function watchTheme(inside: Element, changed: () => void) {
  const observer = new MutationObserver(changed);
  observer.observe(inside.closest(".cc-host") ?? inside, { attributeFilter: ["data-theme"] });
  return observer;
}

export function download(name: string, content: DataView) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([content as DataView<ArrayBuffer>]));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
