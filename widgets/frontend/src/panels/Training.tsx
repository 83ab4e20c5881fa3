import { isTraining } from "../editor/conditions";
import { useView } from "../editor/editor";
import { Chart } from "./Chart";
import { CommandButton } from "./CommandButton";
import { FieldRow } from "./FieldRow";
import { ProblemRow } from "./Problems";

const decimal = (value: number) => String(Number(value.toPrecision(3)));
const percent = (value: number) => `${Number((100 * value).toFixed(1))}%`;

export function Training() {
  const settings = useView((view) => view.shared.settings);
  const { phase, message, fraction, problems } = useView((view) => view.shared.training);
  const running = useView(isTraining);
  return (
    <div className="cc-training" data-phase={phase}>
      <div className="cc-settings cc-scroll">
        {settings.map((field) => (
          <FieldRow key={field.name} node="" field={field} />
        ))}
      </div>
      <div className="cc-run">
        <header>
          <output aria-label="Training status" aria-live={running ? "off" : "polite"}>
            {message}
          </output>
          {running ? (
            <progress aria-label="Training" value={phase === "preparing" ? undefined : fraction} />
          ) : (
            <CommandButton id="resetWeights" labelled />
          )}
        </header>
        {problems.length > 0 ? (
          <div className="cc-scroll">
            {problems.map((problem) => (
              <ProblemRow key={problem.message} problem={problem} />
            ))}
          </div>
        ) : (
          <div className="cc-charts">
            <Chart title="Loss" column={1} format={decimal} />
            <Chart title="Accuracy" column={2} format={percent} />
          </div>
        )}
      </div>
    </div>
  );
}
