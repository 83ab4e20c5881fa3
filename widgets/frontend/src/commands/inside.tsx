/** Muting or bypassing a part of the network for a moment. */

import * as icons from "lucide-react";
import type { Editor } from "../editor/editor";
import { narrowed, type Option, Picker } from "../overlays/Picker";
import type { Alteration } from "../protocol";
import type { Command } from "./command";
import { first, needsOne } from "./conditions";

function pickChange(editor: Editor) {
  const { id: node, address } = first(editor);
  const option = (label: string, kind: Alteration, number: number, detail?: string): Option => ({
    key: label,
    label,
    detail,
    choose: () => {
      editor.set({ tab: "Inside" });
      editor.send("what_if", { node, kind, number });
    },
  });
  const each = (kind: Alteration, length: number) =>
    Array.from({ length }, (_, number) => option(`Mute ${kind} ${number}`, kind, number));
  const options = editor
    .ask("what_if_offer", { node })
    .then(({ heads, channels }) => [
      option("Mute it", "mute", 0, "It gives zeros"),
      option("Bypass it", "bypass", 0, "It passes its input on"),
      ...each("head", heads),
      ...each("channel", channels),
    ]);
  return (
    <Picker
      title={`What if ${address} were different?`}
      hint="It lasts until you end it, and edits nothing."
      options={async (query) => narrowed(await options, query)}
    />
  );
}

export const INSIDE = {
  whatIf: {
    label: "What if…",
    icon: icons.FlaskConical,
    keys: ["Alt+Shift+W"],
    obstacle: needsOne("node", ({ kind }) => kind !== "note" && kind !== "output"),
    ask: pickChange,
  },
} satisfies Record<string, Command>;
