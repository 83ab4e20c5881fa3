import { Connection } from "../editor/connection";
import type { mount } from "../index";
import type { Page } from "../protocol";
import { modelOf } from "./answers";

/** What `page.py` packed. */
function unpacked(base64: string): Promise<Page> {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

/** Fill an exported page with the designer. */
export async function showPage(content: string, mountOn: typeof mount) {
  const element = Object.assign(document.createElement("div"), { className: "cc-host" });
  document.body.append(element);
  const model = modelOf(await unpacked(content));
  const { signal } = new AbortController();
  const connection = new Connection(model, signal);
  await connection.synchronise();
  mountOn(element, model, connection, signal, true);
}
