import { Code, Play, Stethoscope } from "lucide-react";
import { useState } from "react";
import { isTraining } from "../commands/conditions";
import { useAnswer, useEditor, useView } from "../editor/editor";
import { goTo } from "../editor/navigation";
import { CommandButton } from "../panels/CommandButton";
import { FieldRow } from "../panels/FieldRow";
import { CopyButton, Text } from "../panels/Listings";
import { ProblemRow } from "../panels/Problems";
import type { Field, Reading } from "../protocol";
import { Chart } from "./Chart";
import { Figures } from "./Figures";
import { useLiveAnswer } from "./live";
import { Scores } from "./Scores";

const inOrder = (curve: Record<string, Reading>) =>
  Object.values(curve).sort((a, b) => a[0] - b[0]);

function Diagnoses() {
  const editor = useEditor();
  const diagnoses = useView((view) => view.shared.training.diagnoses);
  return diagnoses.map(({ nodes: [node], message, remedy, fixes }) => (
    <div className="cc-problem" data-severity="warning" key={remedy}>
      <button type="button" onClick={() => node && goTo(editor, node)}>
        <Stethoscope role="img" aria-label="Diagnosis" />
        <span>
          {message} {!fixes.some((label) => remedy === `${label}.`) && <b>{remedy}</b>}
        </span>
      </button>
      {fixes.map((label) => (
        <button
          type="button"
          className="cc-button cc-fix"
          key={label}
          onClick={() => {
            editor.focus();
            editor.send("cure", { label });
          }}
        >
          {label}
        </button>
      ))}
    </div>
  ));
}

function Results() {
  return (
    <>
      <Figures figures={useLiveAnswer("live_samples", {}).answer} />
      <Figures figures={useLiveAnswer("results", {}).answer} />
    </>
  );
}

export function Dashboard() {
  const { epochs, events, outOfDate, chartsAccuracy } = useView((view) => view.shared.training);
  const train = inOrder(useView((view) => view.shared.trainCurve));
  const test = inOrder(useView((view) => view.shared.testCurve));
  const lines = [
    { name: "train", readings: train, colour: 0, noisy: true },
    { name: "test", readings: test, colour: 1 },
  ];
  const shared = { lines, epochs, marks: events.map(([epoch]) => epoch) };
  return (
    <div className="cc-strip" data-out-of-date={outOfDate}>
      <Chart title="Loss" {...shared} />
      {chartsAccuracy && train[0]?.[2] !== null && <Chart title="Accuracy" {...shared} />}
      <Scores />
      {train.length > 0 && <Results />}
    </div>
  );
}

function Settings({ fields }: { fields: Field[] }) {
  const rows = (shown: Field[]) =>
    shown.map((field) => <FieldRow key={field.name} node="" field={field} />);
  const rare = fields.filter(({ common }) => !common);
  const chosen = rare.filter(({ origin }) => origin === "set").length;
  return (
    <>
      {rows(fields.filter(({ common }) => common))}
      <details>
        <summary>
          {rare.length} more{chosen > 0 && `, ${chosen} set`}
        </summary>
        {rows(rare)}
      </details>
    </>
  );
}

export function Training() {
  const plan = useAnswer("training_plan", {}).answer;
  const editor = useEditor();
  const { phase, message, fraction, problems, events, interrupted } = useView(
    (view) => view.shared.training,
  );
  const running = useView(isTraining);
  const [showsCode, setShowsCode] = useState(false);
  const event = events.at(-1);
  return (
    <div className="cc-training" data-phase={phase}>
      <div className="cc-settings cc-scroll">{plan && <Settings fields={plan.fields} />}</div>
      <div className="cc-run">
        <header>
          <output aria-label="Training status" aria-live={running ? "off" : "polite"}>
            {message}
          </output>
          {running && (
            <progress aria-label="Training" value={phase === "preparing" ? undefined : fraction} />
          )}
          {interrupted !== null && (
            <button
              type="button"
              className="cc-button"
              onClick={() => editor.send("resume_run", { id: interrupted })}
            >
              <Play /> Go on with run {interrupted}
            </button>
          )}
          <CommandButton id="step" labelled className="cc-terse" />
          <CommandButton id="stop" labelled className="cc-terse" />
          <CommandButton id="resetWeights" labelled className="cc-terse" />
        </header>
        {event && (
          <p className="cc-quiet cc-event" title={event[1]}>
            At epoch {Number(event[0].toFixed(2))}: {event[1]}
          </p>
        )}
        <Diagnoses />
        {showsCode && plan ? (
          <Text label="Equivalent Python" listing={{ text: plan.code, lines: {} }} />
        ) : problems.length > 0 ? (
          <div className="cc-scroll">
            {problems.map((problem) => (
              <ProblemRow key={problem.message} problem={problem} />
            ))}
          </div>
        ) : (
          <Dashboard />
        )}
      </div>
      <div className="cc-corner">
        {showsCode && plan && <CopyButton text={plan.code} />}
        <button
          type="button"
          className="cc-button cc-terse"
          aria-label="Python"
          title="The equivalent Python"
          aria-pressed={showsCode}
          onClick={() => setShowsCode(!showsCode)}
        >
          <Code /> <span>Python</span>
        </button>
      </div>
    </div>
  );
}
