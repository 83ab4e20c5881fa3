import type { ReactNode } from "react";
import { createStore } from "zustand";
import type { InsideView } from "../inside/InsideTab";
import type { Sampling } from "../inside/WriteView";
import type { Box, Colours, Measure, Parts, Spot } from "../protocol";

/** What belongs to one view. Everything about the network is Python's, and arrives in `shared`. */
export type View = {
  shared: Parts;
  /** Whether it is an exported page, which has no kernel and cannot be edited. */
  isPage: boolean;
  selection: string[];
  selectedWires: string[];
  /** Where the nodes that are being dragged are drawn until Python has answered. */
  dragged: Record<string, Box>;
  dropSpot: Spot | null;
  overlay: ReactNode;
  toast: { message: string; failed: boolean } | null;
  kernel: "ready" | "working" | "busy" | "gone";
  paletteOpen: boolean;
  inspectorOpen: boolean;
  tab: string | null;
  fullScreen: boolean;
  measure: Measure | null;
  colours: Colours | null;
  /** The test sample that the Inside tab tries. Null is the uploaded picture. */
  sample: number | null;
  /** Null is whichever suits the network. */
  insideView: InsideView | null;
  /** Whether the open tab needs more height than the others. */
  isRoomy: boolean;
  /** The text that is typed in the Inside tab. */
  prompt: string;
  sampling: Sampling;
  /** Whether the inspector is to take the focus as soon as it has its fields. */
  editing: boolean;
};

/** The designer's least width at which each side panel leaves the canvas enough. */
const ROOM_NEEDED = { paletteOpen: 1200, inspectorOpen: 860 };
/** An empty canvas needs little, and the palette shows how to begin. */
const ROOM_TO_BEGIN = 760;
type SidePanel = keyof typeof ROOM_NEEDED;

function hasRoom(panel: SidePanel, width: number) {
  return width === 0 || width >= ROOM_NEEDED[panel];
}

/** A side panel closes when it loses its room, and opens when it gains it. */
export function followWidth(store: Store, element: HTMLElement, signal: AbortSignal) {
  let before = element.clientWidth;
  const observer = new ResizeObserver(() => {
    const width = element.clientWidth;
    if (width === 0) return; // The notebook is hidden.
    for (const panel of Object.keys(ROOM_NEEDED) as SidePanel[]) {
      if (panel === "paletteOpen" && store.getState().isPage) continue;
      const open = hasRoom(panel, width);
      if (open !== hasRoom(panel, before)) store.setState({ [panel]: open });
    }
    before = width;
  });
  observer.observe(element);
  signal.addEventListener("abort", () => observer.disconnect());
}

export function makeStore(shared: Parts, width: number, isPage = false) {
  return createStore<View>(() => ({
    shared,
    isPage,
    selection: [],
    selectedWires: [],
    dragged: {},
    dropSpot: null,
    overlay: null,
    toast: null,
    kernel: "ready",
    paletteOpen:
      !isPage &&
      (hasRoom("paletteOpen", width) || (shared.outline.empty && width >= ROOM_TO_BEGIN)),
    inspectorOpen: hasRoom("inspectorOpen", width),
    tab: null,
    fullScreen: false,
    measure: null,
    colours: null,
    sample: 0,
    insideView: null,
    isRoomy: false,
    prompt: "",
    sampling: { tokens: "200", temperature: "0.8", topK: "", seed: "", chat: true },
    editing: false,
  }));
}

export type Store = ReturnType<typeof makeStore>;
