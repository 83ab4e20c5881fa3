import { ReactFlowProvider } from "@xyflow/react";
import { useEffect } from "react";
import { Canvas } from "./canvas/Canvas";
import { useEditor, useView } from "./editor/editor";
import { handleKey } from "./editor/keys";
import { Banners, Toast } from "./panels/Banners";
import { Drawer } from "./panels/Drawer";
import { Inspector } from "./panels/Inspector";
import { Palette } from "./panels/Palette";
import { Toolbar } from "./panels/Toolbar";
import { Colouring } from "./training/Colouring";

export function Designer() {
  const editor = useEditor();
  const overlay = useView((view) => view.overlay);
  const paletteOpen = useView((view) => view.paletteOpen);
  const inspectorOpen = useView((view) => view.inspectorOpen);
  const kernel = useView((view) => view.kernel);

  useEffect(() => {
    const follow = () => editor.set({ fullScreen: document.fullscreenElement === editor.element });
    document.addEventListener("fullscreenchange", follow);
    return () => document.removeEventListener("fullscreenchange", follow);
  }, [editor]);

  return (
    <section
      className="cc-root"
      aria-label="Network designer"
      data-kernel={kernel}
      tabIndex={-1}
      onKeyDown={(event) => handleKey(editor, event)}
    >
      <Toolbar />
      <Banners />
      <div className="cc-middle">
        {paletteOpen && <Palette />}
        <div className="cc-stage">
          <ReactFlowProvider>
            <Canvas />
          </ReactFlowProvider>
          <Colouring />
          <Toast />
        </div>
        {inspectorOpen && <Inspector />}
      </div>
      <Drawer />
      {overlay}
    </section>
  );
}
