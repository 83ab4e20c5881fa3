import { CircleCheck, CircleX, TriangleAlert } from "lucide-react";
import { useEditor, useView } from "../editor/editor";
import { goTo } from "../editor/navigation";
import type { ListedProblem } from "../protocol";

export function ProblemRow({
  problem: { node, severity, message, fixes, searching },
}: {
  problem: ListedProblem;
}) {
  const editor = useEditor();
  const Icon = severity === "error" ? CircleX : TriangleAlert;
  return (
    <div className="cc-problem" data-severity={severity}>
      <button type="button" onClick={() => node && goTo(editor, node)}>
        <Icon role="img" aria-label={severity} />
        <span>{message}</span>
      </button>
      {fixes.map((label) => (
        <button
          type="button"
          className="cc-button cc-fix"
          key={label}
          onClick={() => {
            editor.focus();
            editor.send("fix", { message, label });
          }}
        >
          {label}
        </button>
      ))}
      {searching && <span className="cc-quiet">Trying fixes…</span>}
    </div>
  );
}

export function Problems() {
  const problems = useView((view) => view.shared.problems);
  return (
    <div className="cc-scroll cc-problems">
      {problems.map((problem) => (
        <ProblemRow key={`${problem.node} ${problem.message}`} problem={problem} />
      ))}
      {problems.length === 0 && (
        <p className="cc-state">
          <CircleCheck /> No problems.
        </p>
      )}
    </div>
  );
}
