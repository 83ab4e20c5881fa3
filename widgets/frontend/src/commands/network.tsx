/** Replacing the whole network. */

import * as icons from "lucide-react";
import type { Editor } from "../editor/editor";
import { Picker } from "../overlays/Picker";
import type { Command } from "./command";
import { isTraining } from "./conditions";

function pickTemplate(editor: Editor) {
  const options = editor.shared.templates.map(({ key, name, help }) => ({
    key,
    label: name,
    detail: help,
    choose: () => editor.send("template", { key }),
  }));
  return <Picker title="Start from a template" options={options} />;
}

export const NETWORK = {
  asLayers: {
    label: "Convert to layers",
    icon: icons.Layers,
    keys: ["Alt+Q"],
    obstacle: (editor) => isTraining(editor) && "Pause or stop the training first.",
    run: (editor) => editor.edit("as_layers", {}),
  },
  asOperators: {
    label: "Convert to GE operators",
    icon: icons.Workflow,
    keys: ["Alt+O"],
    obstacle: (editor) => isTraining(editor) && "Pause or stop the training first.",
    run: (editor) => editor.edit("as_operators", {}),
  },
  template: {
    label: "Start from a template",
    icon: icons.LayoutTemplate,
    keys: ["Alt+A"],
    ask: pickTemplate,
  },
} satisfies Record<string, Command>;
