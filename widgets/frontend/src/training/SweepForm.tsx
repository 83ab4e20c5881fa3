import { useState } from "react";
import { useAnswer, useEditor, useView } from "../editor/editor";

/** What to vary: the selected node's main attributes, and whatever is marked already. */
export function SweepForm() {
  const editor = useEditor();
  const node = useView(() => editor.selected[0]?.id ?? "");
  const { running, message } = useView((view) => view.shared.sweep);
  const { answer } = useAnswer("sweep_fields", { node });
  const [trials, setTrials] = useState("12");
  const start = () => editor.send("start_sweep", { trials: Math.trunc(Number(trials)) || 0 });
  return (
    <section className="cc-sweep cc-scroll" aria-label="Sweep">
      <p className="cc-quiet" role="status" aria-label="Sweep status">
        {message || "Select a node, and list the values to try."}
      </p>
      <div className="cc-actions">
        {running ? (
          <button type="button" className="cc-button" onClick={() => editor.send("stop_sweep", {})}>
            <i className="cc-spinner" /> Stop the sweep
          </button>
        ) : (
          <button type="button" className="cc-button" onClick={start}>
            Sweep
          </button>
        )}
        <label>
          up to
          <input
            type="number"
            min={1}
            value={trials}
            onChange={({ target }) => setTrials(target.value)}
          />
          trials
        </label>
      </div>
      {answer?.fields.map(({ key, label, text }) => (
        <label key={`${key} ${text}`} title={label}>
          <span>{label}</span>
          <input
            aria-label={`Vary ${label}`}
            defaultValue={text}
            placeholder={key === "learning_rate" ? "0.0001 to 0.1" : "a, b, c"}
            onKeyDown={(event) => event.key === "Enter" && event.currentTarget.blur()}
            onBlur={({ target }) =>
              target.value !== text && editor.send("vary", { key, text: target.value })
            }
          />
        </label>
      ))}
    </section>
  );
}
