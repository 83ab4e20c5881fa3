/** The bundle's entry. `loader.ts` calls it once the state has arrived. */

import type { AnyModel } from "@anywidget/types";
import { createRoot } from "react-dom/client";
import { Designer } from "./Designer";
import type { Connection } from "./editor/connection";
import { Editor, EditorContext } from "./editor/editor";
import { followTheme, keepFocus, shieldFromNotebook } from "./editor/host";
import { followWidth, makeStore } from "./editor/store";
import { showPage } from "./page/show";
import { Contained } from "./panels/Contained";
import "./styles/index.css";

export function mount(
  element: HTMLElement,
  model: AnyModel,
  connection: Connection,
  signal: AbortSignal,
  isPage = false,
) {
  const store = makeStore(connection.state, element.clientWidth, isPage);
  const editor = new Editor(model, element, connection, store);
  connection.onState = (shared) => editor.set({ shared });
  connection.onKernel = (kernel) => editor.set({ kernel });
  shieldFromNotebook(element, signal);
  followTheme(element, signal);
  keepFocus(element, signal, () => editor.focus());
  followWidth(store, element, signal);

  const root = createRoot(element);
  signal.addEventListener("abort", () => root.unmount());
  root.render(
    <EditorContext value={editor}>
      <Contained what="The designer">
        <Designer />
      </Contained>
    </EditorContext>,
  );
}

// An exported page carries this bundle too, and beside it what to show.
const content = document.getElementById("cellcraft-page")?.textContent;
if (content) showPage(content, mount);
