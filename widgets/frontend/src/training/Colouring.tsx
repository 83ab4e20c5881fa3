import { useEffect, useState } from "react";
import { useEditor, useView } from "../editor/editor";
import type { Measure } from "../protocol";
import { useLiveAnswer } from "./live";

const MEASURES: Record<Measure, string> = {
  activations: "Activation size",
  gradients: "Gradient size",
  time: "Time",
  memory: "Memory",
  parameters: "Parameters",
};

function Legend({ measure }: { measure: Measure }) {
  const editor = useEditor();
  const { answer, error } = useLiveAnswer("colours", { measure });
  useEffect(() => editor.set({ colours: answer ?? null }), [editor, answer]);
  useEffect(() => () => editor.set({ colours: null }), [editor]);
  if (!answer) return <p className="cc-quiet">{error ?? "Working…"}</p>;
  return (
    <div className="cc-ends cc-legend">
      <span>{answer.ends[0]}</span>
      <span>{answer.ends[1]}</span>
    </div>
  );
}

/** The menu on the canvas that colours each node by a figure. */
export function Colouring() {
  const [measure, setMeasure] = useState<Measure | "">("");
  if (useView((view) => view.shared.outline.empty)) return null;
  return (
    <div className="cc-colouring">
      <select
        aria-label="Colour by"
        value={measure}
        onChange={({ target }) => setMeasure(target.value as Measure)}
      >
        <option value="">{measure ? "No colours" : "Colour by…"}</option>
        {Object.entries(MEASURES).map(([value, label]) => (
          <option key={value} value={value}>
            {label}
          </option>
        ))}
      </select>
      {measure && <Legend key={measure} measure={measure} />}
    </div>
  );
}
