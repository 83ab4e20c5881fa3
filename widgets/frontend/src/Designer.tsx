import { ReactFlowProvider } from "@xyflow/react";
import { type DragEvent, useEffect } from "react";
import { Canvas } from "./canvas/Canvas";
import { Rail } from "./canvas/Rail";
import { openFiles } from "./commands/files";
import { useEditor, useView } from "./editor/editor";
import { MODIFIERS, scopeOf } from "./editor/host";
import { handleKey } from "./editor/keys";
import { Banners, Toast } from "./panels/Banners";
import { Drawer } from "./panels/Drawer";
import { Inspector } from "./panels/Inspector";
import { Palette } from "./panels/Palette";
import { Toolbar } from "./panels/Toolbar";
import { Legend } from "./training/Colouring";

/** Files may be dropped anywhere on the designer, and the notebook then leaves them alone. */
function claimsFiles(event: DragEvent) {
  if (event.defaultPrevented || !event.dataTransfer.types.includes("Files")) return false;
  event.preventDefault();
  event.stopPropagation();
  return true;
}

export function Designer() {
  const editor = useEditor();
  const overlay = useView((view) => view.overlay);
  const paletteOpen = useView((view) => view.paletteOpen);
  const inspectorOpen = useView((view) => view.inspectorOpen);
  const kernel = useView((view) => view.kernel);

  useEffect(() => {
    const follow = () =>
      editor.set({ fullScreen: scopeOf(editor.element).fullscreenElement === editor.element });
    document.addEventListener("fullscreenchange", follow);
    return () => document.removeEventListener("fullscreenchange", follow);
  }, [editor]);

  // A toast is about what was last done, so it goes when the next thing begins.
  const moveOn = () => editor.view.toast && editor.set({ toast: null });

  return (
    <section
      className="cc-root"
      aria-label="Network designer"
      data-kernel={kernel}
      tabIndex={-1}
      onKeyDownCapture={({ key }) => MODIFIERS.includes(key) || moveOn()}
      onPointerDownCapture={({ target }) => (target as Element).matches(".cc-toast") || moveOn()}
      onDragOver={claimsFiles}
      onDrop={(event) => {
        if (!claimsFiles(event)) return;
        editor.focus();
        openFiles(editor, [...event.dataTransfer.files]);
      }}
      onKeyDown={(event) => handleKey(editor, event)}
    >
      <Toolbar />
      <Banners />
      <div className="cc-middle">
        {paletteOpen && <Palette />}
        <div className="cc-stage">
          <Legend />
          <ReactFlowProvider>
            <Canvas />
            <Rail />
          </ReactFlowProvider>
          <Toast />
        </div>
        {inspectorOpen && <Inspector />}
      </div>
      <Drawer />
      {overlay}
    </section>
  );
}
