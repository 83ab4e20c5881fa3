import { Fragment, useRef, useState } from "react";
import { useAnswer, useEditor, useView } from "../editor/editor";
import type { SweepField } from "../protocol";

const ownerOf = ({ label }: SweepField) => label.slice(0, Math.max(0, label.lastIndexOf(".")));

function Values({ field: { key, label, text, example } }: { field: SweepField }) {
  const editor = useEditor();
  const [refusal, setRefusal] = useState("");
  const commit = (input: HTMLInputElement) =>
    editor.inTurn(async () => {
      let reason = "";
      if (input.value !== text) {
        await editor.edit("vary", { key, text: input.value }).catch((error: Error) => {
          reason = error.message;
        });
      }
      input.setCustomValidity(reason);
      setRefusal(reason);
    });
  return (
    <>
      <label title={label}>
        <span>{label.split(".").at(-1)}</span>
        <input
          aria-label={`Vary ${label}`}
          aria-invalid={refusal !== ""}
          defaultValue={text}
          placeholder={example}
          spellCheck={false}
          onKeyDown={(event) => {
            if (event.key !== "Enter" || event.shiftKey) return;
            event.preventDefault();
            editor.focus();
          }}
          onBlur={({ target }) => commit(target)}
        />
      </label>
      {refusal && <p className="cc-refusal">{refusal}</p>}
    </>
  );
}

/** What to vary: the selected node's main attributes, and whatever is marked already. */
export function SweepForm() {
  const editor = useEditor();
  const node = useView(() => editor.selected[0]?.id ?? "");
  const { running, message } = useView((view) => view.shared.sweep);
  const fields = useAnswer("sweep_fields", { node }).answer?.fields ?? [];
  const [trials, setTrials] = useState("12");
  const form = useRef<HTMLElement>(null);
  // In its turn, so that the field that has just been left is judged first.
  const start = () =>
    editor.inTurn(() => {
      const refused = form.current?.querySelector<HTMLInputElement>("input:invalid");
      if (refused) throw new Error(refused.validationMessage);
      return editor.edit("start_sweep", { trials: Math.trunc(Number(trials)) || 0 });
    });
  const owners = [...new Set(fields.map(ownerOf))];
  return (
    <section ref={form} className="cc-sweep cc-scroll" aria-label="Sweep">
      <p className="cc-quiet" role="status" aria-label="Sweep status">
        {message || "Select a node, and list values to try."}
      </p>
      <div className="cc-actions">
        {running ? (
          <button type="button" className="cc-button" onClick={() => editor.send("stop_sweep", {})}>
            <i className="cc-spinner" /> Stop the sweep
          </button>
        ) : (
          <>
            <button type="button" className="cc-button" onClick={start}>
              Sweep
            </button>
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
          </>
        )}
      </div>
      {owners.map((owner) => (
        <Fragment key={owner}>
          <h4>{owner || "Training"}</h4>
          {fields
            .filter((field) => ownerOf(field) === owner)
            .map((field) => (
              <Values key={`${field.key} ${field.text}`} field={field} />
            ))}
        </Fragment>
      ))}
    </section>
  );
}
