/** Starting, pausing and resetting the training. */

import * as icons from "lucide-react";
import type { Editor } from "../editor/editor";
import { narrowed, Picker } from "../overlays/Picker";
import type { Command } from "./command";
import { isTraining } from "./conditions";

function pickDevice(editor: Editor) {
  const options = editor.ask("devices", {}).then((devices) =>
    devices.map(({ name, available, detail }) => ({
      key: name,
      label: available ? name : `${name} (not here)`,
      detail,
      choose: () => editor.send("use_device", { name }),
    })),
  );
  return <Picker title="Train on" options={async (query) => narrowed(await options, query)} />;
}

export const TRAINING = {
  train: {
    label: "Train",
    icon: icons.Play,
    keys: ["Ctrl+Enter"],
    obstacle: (editor) => isTraining(editor) && "It is training already.",
    run: (editor) => {
      if (editor.view.tab !== "Inside") editor.set({ tab: "Training" });
      return editor.edit("train", {});
    },
  },
  pause: {
    label: "Pause",
    icon: icons.Pause,
    keys: ["Ctrl+,"],
    obstacle: (editor) => !isTraining(editor) && "It is not training.",
    run: (editor) => editor.edit("pause", {}),
  },
  step: {
    label: "Step",
    icon: icons.StepForward,
    keys: ["Ctrl+;"],
    obstacle: (editor) => isTraining(editor) && "Pause the training first.",
    run: (editor) => editor.edit("step", {}),
  },
  stop: {
    label: "Stop",
    icon: icons.Square,
    keys: ["Ctrl+."],
    obstacle: (editor) =>
      !isTraining(editor) && editor.shared.training.phase !== "paused" && "It is not training.",
    run: (editor) => editor.edit("stop", {}),
  },
  device: { label: "Choose the device", icon: icons.Cpu, keys: ["Alt+U"], ask: pickDevice },
  resetWeights: {
    label: "Reset weights",
    icon: icons.RotateCcw,
    keys: ["Alt+0"],
    obstacle: (editor) => isTraining(editor) && "Pause or stop the training first.",
    run: (editor) => editor.edit("reset_weights", {}),
  },
} satisfies Record<string, Command>;
