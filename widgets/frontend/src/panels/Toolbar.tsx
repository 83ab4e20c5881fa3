import { Check, ChevronRight, CircleAlert } from "lucide-react";
import { Fragment } from "react";
import { isTraining } from "../commands/conditions";
import { saveAs } from "../commands/files";
import { useEditor, useView } from "../editor/editor";
import { CommandButton } from "./CommandButton";

function Breadcrumb() {
  const editor = useEditor();
  const trail = useView((view) => view.shared.outline.trail);
  return (
    <nav className="cc-trail" aria-label="Breadcrumb">
      {trail.map(({ id, name }, index) => (
        <Fragment key={id}>
          {index > 0 && <ChevronRight />}
          <button
            type="button"
            aria-current={index === trail.length - 1 ? "location" : undefined}
            onClick={() => {
              editor.focus();
              editor.send("enter", { node: id });
            }}
          >
            {name}
          </button>
        </Fragment>
      ))}
    </nav>
  );
}

function SaveState() {
  const editor = useEditor();
  const { state, name } = useView((view) => view.shared.file);
  if (state === "saved" || state === "saving") {
    return (
      <span className="cc-state" title={`Every edit is saved to ${name}`}>
        {state === "saved" ? <Check /> : <i className="cc-spinner" />}
        {state === "saved" ? "Saved" : "Saving"}
      </span>
    );
  }
  return (
    <button
      type="button"
      className="cc-state cc-unsaved"
      title="Save to a file"
      onClick={() => editor.show(saveAs(editor))}
    >
      <CircleAlert />
      Unsaved{" "}
      <span>
        · <u>Save…</u>
      </span>
    </button>
  );
}

function Compilation() {
  const progress = useView((view) => view.shared.compilation);
  if (!progress) return null;
  return (
    <label className="cc-state" title="The kernels are compiled for this processor once, and kept.">
      Compiling
      <progress value={progress[0]} max={progress[1]} />
    </label>
  );
}

export function Toolbar() {
  const parameters = useView((view) => view.shared.outline.parameters);
  const device = useView((view) => view.shared.device);
  const training = useView(isTraining);
  const isPage = useView((view) => view.isPage);
  const paletteOpen = useView((view) => view.paletteOpen);
  const inspectorOpen = useView((view) => view.inspectorOpen);
  return (
    <header className="cc-toolbar">
      <CommandButton id="palette" pressed={paletteOpen} />
      <Breadcrumb />
      {!isPage && <SaveState />}
      <hr />
      <CommandButton id="add" />
      <CommandButton id="undo" />
      <CommandButton id="redo" />
      <CommandButton id="tidy" className="cc-optional" />
      <CommandButton id="find" />
      <CommandButton id="note" className="cc-optional" />
      <span className="cc-spacer" />
      <Compilation />
      <span className="cc-state cc-optional">{parameters.toLocaleString("en")} parameters</span>
      <CommandButton id="device" labelled={device} className={device === "CPU" ? "cc-terse" : ""} />
      <CommandButton id={training ? "pause" : "train"} labelled className="cc-primary" />
      <CommandButton id="export" labelled className="cc-terse" />
      <CommandButton id="open" />
      <CommandButton id="pretrained" className="cc-optional" />
      <hr />
      <CommandButton id="help" />
      <CommandButton id="fullScreen" />
      <CommandButton id="inspector" pressed={inspectorOpen} />
    </header>
  );
}
