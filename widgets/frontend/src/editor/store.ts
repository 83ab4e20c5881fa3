import type { ReactNode } from "react";
import { createStore } from "zustand";
import type { Box, Colours, Shared, Spot } from "../protocol";

/** What belongs to one view. Everything about the network is Python's, and arrives in `shared`. */
export type View = {
  shared: Shared;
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
  colours: Colours | null;
  /** The test sample that the Inside tab tries. Null is the uploaded picture. */
  sample: number | null;
  /** Whether the inspector is to take the focus as soon as it has its fields. */
  editing: boolean;
};

export function makeStore(shared: Shared, width: number) {
  return createStore<View>(() => ({
    shared,
    selection: [],
    selectedWires: [],
    dragged: {},
    dropSpot: null,
    overlay: null,
    toast: null,
    kernel: "ready",
    paletteOpen: width === 0 || width >= 760,
    inspectorOpen: true,
    tab: null,
    fullScreen: false,
    colours: null,
    sample: 0,
    editing: false,
  }));
}

export type Store = ReturnType<typeof makeStore>;
