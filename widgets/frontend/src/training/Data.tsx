import { Info, LayoutTemplate, RefreshCw, WandSparkles } from "lucide-react";
import { useState } from "react";
import { useAnswer, useEditor } from "../editor/editor";
import { FieldRow } from "../panels/FieldRow";
import { Pending } from "../panels/Listings";
import { ProblemRow } from "../panels/Problems";
import { Columns } from "./Columns";

export function Data() {
  const editor = useEditor();
  const [readings, setReadings] = useState(0);
  const { answer, error } = useAnswer("data", {}, readings);
  if (!answer) return <Pending error={error} />;
  const readAgain = () =>
    editor.inTurn(async () => {
      await editor.edit("reload_data", {});
      setReadings((count) => count + 1);
    });
  return (
    <div className="cc-training">
      <div className="cc-settings cc-scroll">
        {answer.fields.map((field) => (
          <FieldRow key={field.name} node="" field={field} />
        ))}
      </div>
      <div className="cc-run">
        <header>
          <output aria-label="Data status" className={answer.fault ? "cc-refusal" : undefined}>
            {answer.fault || answer.summary}
          </output>
          <button type="button" className="cc-button" onClick={readAgain}>
            <RefreshCw /> Read again
          </button>
        </header>
        {answer.notice && (
          <p className="cc-notice" role="note">
            <Info /> {answer.notice}
          </p>
        )}
        {answer.problems.map((problem) => (
          <div className="cc-misfit" key={problem.message}>
            <ProblemRow problem={problem} />
            {answer.canFit && (
              <button
                type="button"
                className="cc-button"
                onClick={() => {
                  editor.focus();
                  editor.send("fit_network", {});
                }}
              >
                <WandSparkles /> Fit the network to the data
              </button>
            )}
            {answer.template && (
              <button
                type="button"
                className="cc-button"
                onClick={() => {
                  editor.focus();
                  editor.send("use_template", {});
                }}
              >
                <LayoutTemplate /> Use the {answer.template} template
              </button>
            )}
          </div>
        ))}
        <div className="cc-strip">
          <Columns figures={answer.figures} readings={readings} />
        </div>
      </div>
    </div>
  );
}
