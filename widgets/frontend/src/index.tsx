import type { Render } from "@anywidget/types";
import { createRoot } from "react-dom/client";
import { Designer } from "./Designer";
import { Connection, GONE } from "./editor/connection";
import { Editor, EditorContext } from "./editor/editor";
import { keepFocus, shieldFromNotebook } from "./editor/host";
import { followWidth, makeStore } from "./editor/store";
import "./styles/index.css";

const render: Render = ({ model, el, signal }) => {
  el.classList.add("cc-host");
  shieldFromNotebook(el, signal);
  const root = createRoot(el);
  signal.addEventListener("abort", () => root.unmount());

  const wait = (message: string) => root.render(<p className="cc-root cc-opening">{message}</p>);
  wait("Opening the designer…");
  const connection = new Connection(model, signal);
  connection.onKernel = (kernel) => {
    if (kernel === "busy") wait("The designer opens as soon as the kernel is free…");
    if (kernel === "gone") wait(GONE);
  };
  connection.onState = (first) => {
    const editor = new Editor(model, el, connection, makeStore(first, el.clientWidth));
    keepFocus(el, signal, () => editor.focus());
    followWidth(editor.store, el, signal);
    connection.onState = (shared) => editor.set({ shared });
    connection.onKernel = (kernel) => editor.set({ kernel });
    root.render(
      <EditorContext value={editor}>
        <Designer />
      </EditorContext>,
    );
  };
  connection.synchronise().catch((error: Error) => wait(error.message));
};

export default { render };
