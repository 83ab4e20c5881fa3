/** Finding the way: folding, stepping inside, zooming and the panels. */

import * as icons from "lucide-react";
import { isContainer } from "../canvas/geometry";
import type { Editor } from "../editor/editor";
import { goTo } from "../editor/navigation";
import { type Option, Picker } from "../overlays/Picker";
import type { Match, Repeat } from "../protocol";
import type { Command } from "./command";
import { first, needsContainer, needsOne } from "./conditions";

export function matchOptions(matches: Match[], choose: (id: string) => void): Option[] {
  return matches.map(({ id, address, detail }) => ({
    key: id,
    label: address,
    detail,
    choose: () => choose(id),
  }));
}

function find(editor: Editor) {
  const search = async (query: string) =>
    matchOptions(await editor.ask("find", { query, like: null }), (id) => {
      editor.camera.approach();
      goTo(editor, id);
    });
  return <Picker title="Find by name, type or parameter" options={search} />;
}

export const LOOK = {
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
  foldRepeat: {
    label: "Fold or unfold equal blocks",
    icon: icons.Layers,
    keys: ["Alt+E"],
    obstacle: needsOne("first block of several equal ones", (card) => card.repeat !== null),
    run: (editor) => {
      const { members, folded } = first(editor).repeat as Repeat;
      return editor.edit("fold_repeat", { members, folded: !folded });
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
  find: { label: "Find", icon: icons.Search, keys: ["Ctrl+F", "/"], ask: find },
  tidy: {
    label: "Tidy",
    icon: icons.WandSparkles,
    keys: ["Alt+T"],
    run: (editor) => editor.edit("tidy", {}).then(() => editor.camera.fitReadably()),
  },
  fit: {
    label: "Fit",
    icon: icons.Scan,
    keys: ["0"],
    immediate: true,
    run: ({ camera }) => camera.fit(),
  },
  zoomIn: {
    label: "Zoom in",
    icon: icons.Plus,
    keys: ["+", "="],
    immediate: true,
    run: ({ camera }) => camera.flow?.zoomIn(),
  },
  zoomOut: {
    label: "Zoom out",
    icon: icons.Minus,
    keys: ["-"],
    immediate: true,
    run: ({ camera }) => camera.flow?.zoomOut(),
  },
  palette: {
    label: "Show or hide the palette",
    icon: icons.PanelLeft,
    keys: ["Alt+P"],
    immediate: true,
    run: (editor) => editor.set({ paletteOpen: !editor.view.paletteOpen }),
  },
  inspector: {
    label: "Show or hide the inspector",
    icon: icons.PanelRight,
    keys: ["Alt+I"],
    immediate: true,
    run: (editor) => editor.set({ inspectorOpen: !editor.view.inspectorOpen }),
  },
  fullScreen: {
    label: "Full screen",
    icon: icons.Maximize,
    keys: ["Alt+Enter"],
    immediate: true,
    run: ({ view, element }) =>
      view.fullScreen ? document.exitFullscreen() : element.requestFullscreen(),
  },
} satisfies Record<string, Command>;
