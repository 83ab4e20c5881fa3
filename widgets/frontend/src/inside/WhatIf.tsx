import { FlaskConical, X } from "lucide-react";
import { useEditor, useView } from "../editor/editor";
import { goTo } from "../editor/navigation";
import { useLiveAnswer } from "../training/live";

function Score() {
  const { answer, error, isStale } = useLiveAnswer("what_if_score", {});
  if (error) return <span title={error}>No test score: the data does not fit.</span>;
  if (!answer || isStale) return <span>Testing…</span>;
  return (
    <span>
      Test {answer.name}{" "}
      <b>
        {answer.before} → {answer.after}
      </b>{" "}
      {answer.basis}.
    </span>
  );
}

/** It stays above the canvas for as long as any part is muted or bypassed. */
export function WhatIfBanner() {
  const editor = useEditor();
  const altered = useView((view) => view.shared.inside.altered);
  if (altered.length === 0) return null;
  const end = (index: number | null) => {
    editor.focus();
    editor.send("end_what_if", { index });
  };
  return (
    <section className="cc-banner cc-what-if" aria-label="What if">
      <FlaskConical />
      <b>What if</b>
      {altered.map(({ label, nodes: [node] }, index) => (
        <div key={label}>
          <button type="button" onClick={() => node && goTo(editor, node)}>
            {label}
          </button>
          <button type="button" aria-label={`End: ${label}`} onClick={() => end(index)}>
            <X />
          </button>
        </div>
      ))}
      <Score />
      <small>Only in Inside. Training and exports ignore it.</small>
      <button type="button" className="cc-button" onClick={() => end(null)}>
        End
      </button>
    </section>
  );
}
