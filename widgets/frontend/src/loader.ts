/** All that each widget carries: it fetches the designer's bundle once for the page, and mounts it. */

import type { AnyModel, Render } from "@anywidget/types";
import { Connection, GONE } from "./editor/connection";
import { addStyles, hideStill } from "./editor/host";
import "./styles/loader.css";

type Bundle = typeof import("./index") & { styles: string };
/** `from` is the widget manager whose kernel was asked, until the bundle has arrived. */
type Load = { bundle: Promise<Bundle>; from?: unknown };

const WAITING =
  "The designer opens as soon as the kernel is free. If the kernel is idle, run this cell again.";

/** By digest. Each widget has a copy of this module, so the page keeps them. */
const page = globalThis as { cellcraftBundles?: Map<string, Load> };
page.cellcraftBundles ??= new Map();
const loads = page.cellcraftBundles;

async function fetchBundle(connection: Connection): Promise<Bundle> {
  const [script, styles] = (await connection.request("bundle", {})).buffers as BufferSource[];
  const url = URL.createObjectURL(new Blob([script ?? ""], { type: "text/javascript" }));
  const { mount } = await import(url).finally(() => URL.revokeObjectURL(url));
  return { mount, styles: new TextDecoder().decode(styles) };
}

/** A view waits for another's request only if that went to its own kernel, and asks if it fails. */
async function sharedBundle(digest: string, from: unknown, connection: Connection) {
  const known = loads.get(digest);
  const shared = known && (known.from ?? from) === from && (await known.bundle.catch(() => null));
  if (shared) return shared;
  const bundle = fetchBundle(connection);
  loads.set(digest, { bundle, from });
  await bundle;
  loads.set(digest, { bundle });
  return bundle;
}

const render: Render = ({ model, el }) => {
  // anywidget 0.9, which Colab has, gives no signal.
  const lifetime = new AbortController();
  const { signal } = lifetime;
  hideStill(model.get("_channel"), signal);
  const notice = Object.assign(document.createElement("p"), { className: "cc-opening" });
  notice.role = "status";
  notice.textContent = "Opening the designer…";
  el.classList.add("cc-host");
  el.replaceChildren(notice);
  const patience = setTimeout(() => notice.replaceChildren(WAITING), 2000);

  const open = async () => {
    const channel = (await model.widget_manager.get_model(model.get("_channel"))) as AnyModel;
    const connection = new Connection(channel, signal);
    const [{ mount, styles }] = await Promise.all([
      sharedBundle(model.get("_digest"), model.widget_manager, connection),
      connection.synchronise(),
    ]);
    if (signal.aborted) return;
    addStyles(el, model.get("_digest"), styles);
    mount(el, channel, connection, signal);
  };
  open()
    .catch((error: Error) => {
      const remedy = "Run this cell again. If that does not help, reload the page.";
      notice.textContent =
        error.message === GONE ? GONE : `The designer could not open (${error}). ${remedy}`;
      el.replaceChildren(notice);
    })
    .finally(() => clearTimeout(patience));
  return () => lifetime.abort();
};

export default { render };
