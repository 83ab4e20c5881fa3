/** Opening, saving and exporting, in the kernel's folder or through the browser. */

import * as icons from "lucide-react";
import { type Editor, useView } from "../editor/editor";
import { Dialog } from "../overlays/Dialog";
import { ExportDialog } from "../overlays/ExportDialog";
import { narrowed, Picker } from "../overlays/Picker";
import type { Command } from "./command";

/** The Jupyter server drops a connection that sends it a message of over 10 MB. */
const PART_BYTES = 4_000_000;

export function openFiles(editor: Editor, chosen: File[]) {
  // "Select all" takes hidden files too, such as a design's lock and .DS_Store.
  const files = chosen.filter((file) => !file.name.startsWith("."));
  if (files.length === 0) return;
  editor.inTurn(async () => {
    for (const file of files) {
      for (let offset = 0; offset === 0 || offset < file.size; offset += PART_BYTES) {
        const part = await file.slice(offset, offset + PART_BYTES).arrayBuffer();
        await editor.edit("receive", { name: file.name, offset }, [part]);
      }
    }
    await editor.edit("open", { names: files.map((file) => file.name) });
  });
}

function chooseFiles(editor: Editor) {
  const input = Object.assign(document.createElement("input"), { type: "file", multiple: true });
  input.onchange = () => openFiles(editor, [...(input.files ?? [])]);
  input.click();
}

function OpeningProgress() {
  const opening = useView((view) => view.shared.opening);
  if (!opening) return null;
  const [text, share] = opening;
  return (
    <label className="cc-quiet">
      {text}…
      <progress style={{ width: "100%" }} value={share ?? undefined} />
    </label>
  );
}

function openPretrained(editor: Editor) {
  return (
    <Dialog
      title="Open a pretrained model"
      explanation="A transformers model, with its tokenizer or picture scaling and its class names. None of its own code is run."
      label="Name on the Hugging Face hub, or folder"
      initial="microsoft/resnet-50"
      actions={{ Open: (name) => editor.edit("open_pretrained", { name }) }}
      progress={<OpeningProgress />}
    />
  );
}

function stem(editor: Editor) {
  const { file, outline } = editor.shared;
  return file.name.split(".")[0] || outline.trail[0]?.name.toLowerCase();
}

export function saveAs(editor: Editor) {
  return (
    <Dialog
      title="Save the design"
      explanation="From now on, every edit is saved to this file."
      label="File name"
      initial={`${stem(editor)}.design.json`}
      actions={{ Save: (name) => editor.edit("save_as", { name }) }}
    />
  );
}

function chooseExport(editor: Editor) {
  const options = editor.ask("export_obstacles", {}).then((obstacles) =>
    editor.shared.choices.exports.map((choice) => {
      const { label, suffix, detail } = choice;
      const obstacle = obstacles[label];
      const dialog = <ExportDialog key={label} choice={choice} stem={stem(editor)} />;
      return {
        key: label,
        label: obstacle ? `${label} (not possible)` : label,
        detail: obstacle ?? (detail || suffix),
        choose: () => (obstacle ? editor.say(obstacle, true) : editor.show(dialog)),
      };
    }),
  );
  const search = async (query: string) => narrowed(await options, query);
  return <Picker title="Export as" options={search} />;
}

export const FILES = {
  open: {
    label: "Open a file",
    icon: icons.FolderOpen,
    keys: ["Ctrl+O"],
    immediate: true,
    run: chooseFiles,
  },
  pretrained: {
    label: "Open a pretrained model",
    icon: icons.CloudDownload,
    keys: ["Alt+H"],
    ask: openPretrained,
  },
  saveAs: { label: "Save as", icon: icons.Save, keys: ["Alt+V"], ask: saveAs },
  export: { label: "Export", icon: icons.Download, keys: ["Ctrl+E"], ask: chooseExport },
} satisfies Record<string, Command>;
