import { History, Play, RefreshCw, SlidersHorizontal, Trash } from "lucide-react";
import { useState } from "react";
import { useAnswer, useEditor, useView } from "../editor/editor";
import { Pending } from "../panels/Listings";
import type { RunRow } from "../protocol";
import { Chart, colourOf } from "./Chart";
import { Figures } from "./Figures";
import { decimal, percent } from "./numerals";
import { SweepForm } from "./SweepForm";

const COLUMNS: [key: keyof RunRow, title: string, format?: (value: number) => string][] = [
  ["state", "State"],
  ["score", "Score"],
  ["loss", "Loss", decimal],
  ["detail", "Settings"],
  ["name", "Network"],
  ["parameters", "Parameters", (count) => count.toLocaleString("en")],
  ["seconds", "Seconds", (seconds) => seconds.toFixed(1)],
  ["data", "Data"],
];
const column = (key: keyof RunRow) => COLUMNS.find(([each]) => each === key);

function Overlay({ ids, occasion }: { ids: number[]; occasion: string }) {
  const { answer } = useAnswer("compare_runs", { ids }, occasion);
  if (!answer?.curves.length) return null;
  const lines = answer.curves.map(({ id, readings }, colour) => ({
    name: `run ${id}:`,
    readings,
    colour,
  }));
  const epochs = Math.max(...lines.map(({ readings }) => readings.at(-1)?.[0] ?? 1));
  return (
    <>
      <Chart title="Loss" lines={lines} epochs={epochs} />
      {lines.some(({ readings }) => readings[0]?.[2] != null) && (
        <Chart title="Accuracy" lines={lines} epochs={epochs} />
      )}
      <Figures figures={answer.figures} />
    </>
  );
}

/** What each run reached against what it cost. A click restores it. */
function Costs({ rows }: { rows: RunRow[] }) {
  const editor = useEditor();
  const [cost, setCost] = useState<"parameters" | "seconds">("parameters");
  const hasAccuracy = rows.some(({ scoreText }) => scoreText.startsWith("accuracy"));
  const merit = hasAccuracy ? "accuracy" : "loss";
  const known = rows.filter((row) => row[merit] !== null);
  const range = (key: typeof cost | typeof merit) => {
    const values = known.map((row) => row[key] ?? 0);
    const [low, high] = [Math.min(...values), Math.max(...values)];
    const place = (row: RunRow) =>
      `${high > low ? (100 * ((row[key] ?? 0) - low)) / (high - low) : 50}%`;
    return { low, high, place };
  };
  if (known.length < 3) return null;
  const [across, up, format] = [range(cost), range(merit), merit === "loss" ? decimal : percent];
  return (
    <figure className="cc-figure" aria-label="Costs">
      <figcaption>
        <b>
          {hasAccuracy ? "Accuracy" : "Loss"} ({format(up.low)} to {format(up.high)}) by{" "}
        </b>
        <button
          type="button"
          title="Switch"
          onClick={() => setCost(cost === "seconds" ? "parameters" : "seconds")}
        >
          <u>{cost}</u>
        </button>
      </figcaption>
      <section className="cc-scatter">
        {known.map((row) => (
          <button
            type="button"
            key={row.id}
            aria-label={`Open run ${row.id}`}
            title={`Run ${row.id}: ${format(row[merit] ?? 0)}, ${row.detail}`}
            style={{ left: across.place(row), bottom: up.place(row) }}
            onClick={() => editor.send("restore_run", { id: row.id })}
          />
        ))}
      </section>
      <p className="cc-ends">
        <span>{column(cost)?.[2]?.(across.low)}</span>
        <span>{column(cost)?.[2]?.(across.high)}</span>
      </p>
    </figure>
  );
}

export function Runs() {
  const editor = useEditor();
  const phase = useView((view) => view.shared.training.phase);
  const [listings, setListings] = useState(0);
  const arrived = useView((view) => view.shared.sweep.arrived);
  const occasion = `${phase} ${listings} ${arrived}`;
  const { answer, error } = useAnswer("runs", {}, occasion);
  const [picked, setPicked] = useState<number[] | null>(null);
  const [order, setOrder] = useState<{ key: keyof RunRow; sign: number }>({ key: "id", sign: -1 });
  const [doomed, setDoomed] = useState<number | null>(null);
  const sweeps = useView((view) => view.shared.sweep.running);
  const [showsSweep, setShowsSweep] = useState(sweeps);
  if (!answer) return <Pending error={error} />;

  const known = answer.rows.map(({ id }) => id);
  const lastTwo = answer.rows.slice(-2).filter(({ data }) => data === answer.rows.at(-1)?.data);
  const ids = (picked ?? lastTwo.map(({ id }) => id)).filter((id) => known.includes(id));
  const rows = [...answer.rows].sort((a, b) => {
    const [first, second] = [a[order.key] ?? -Infinity, b[order.key] ?? -Infinity];
    return order.sign * (Number(first > second) - Number(first < second));
  });
  const refresh = () => setListings((count) => count + 1);
  const heading = (key: keyof RunRow, title: string) => (
    <th
      key={key}
      aria-sort={order.key !== key ? "none" : order.sign > 0 ? "ascending" : "descending"}
    >
      <button
        type="button"
        onClick={() => setOrder({ key, sign: order.key === key ? -order.sign : -1 })}
      >
        {title}
      </button>
    </th>
  );
  const remove = (id: number) =>
    editor.inTurn(async () => {
      await editor.edit("remove_run", { id });
      refresh();
    });
  return (
    <div className="cc-training">
      {showsSweep && <SweepForm />}
      <div className="cc-strip">
        <div className="cc-runs cc-scroll">
          {answer.unreadable.map((reason) => (
            <p className="cc-refusal" key={reason}>
              {reason}
            </p>
          ))}
          {rows.length === 0 ? (
            <p className="cc-quiet">No runs yet. Each one is kept in {answer.folder}.</p>
          ) : (
            <table className="cc-table">
              <thead>
                <tr>
                  {heading("id", "Run")}
                  {COLUMNS.map(([key, title]) => heading(key, title))}
                </tr>
              </thead>
              <tbody>
                {rows.map((row) => (
                  <tr key={row.id} title={row.remarks} data-best={row.isBest}>
                    <td>
                      <label>
                        <input
                          type="checkbox"
                          aria-label={`Overlay run ${row.id}`}
                          checked={ids.includes(row.id)}
                          style={{ accentColor: colourOf(ids.indexOf(row.id)) }}
                          onChange={({ target }) =>
                            setPicked(
                              target.checked ? [...ids, row.id] : ids.filter((id) => id !== row.id),
                            )
                          }
                        />
                        {row.id}
                      </label>
                      <button
                        type="button"
                        className="cc-icon"
                        aria-label={`Restore run ${row.id}`}
                        title="Put this network, trained, on the canvas"
                        onClick={() => editor.send("restore_run", { id: row.id })}
                      >
                        <History />
                      </button>
                      <button
                        type="button"
                        className={doomed === row.id ? "cc-button" : "cc-icon"}
                        aria-label={`Delete run ${row.id}`}
                        title="Delete it from the disk"
                        onBlur={() => setDoomed(null)}
                        onClick={() => (doomed === row.id ? remove(row.id) : setDoomed(row.id))}
                      >
                        {doomed === row.id ? "Delete for good" : <Trash />}
                      </button>
                    </td>
                    {COLUMNS.map(([key, , format]) => {
                      const value = key === "score" ? row.scoreText : row[key];
                      return (
                        <td key={key} data-column={key}>
                          {typeof value === "number" ? format?.(value) : (value ?? "–")}
                          {key === "state" && row.isBest && " ★ best"}
                          {key === "state" && row.canGoOn && (
                            <button
                              type="button"
                              className="cc-icon"
                              aria-label={`Go on with run ${row.id}`}
                              title="Put it on the canvas, and train on from where it was"
                              onClick={() => editor.send("resume_run", { id: row.id })}
                            >
                              <Play />
                            </button>
                          )}
                        </td>
                      );
                    })}
                  </tr>
                ))}
              </tbody>
            </table>
          )}
        </div>
        {showsSweep && <Costs rows={answer.rows} />}
        <Overlay ids={ids} occasion={occasion} />
        {!showsSweep && <Costs rows={answer.rows} />}
      </div>
      <div className="cc-corner">
        <button
          type="button"
          className="cc-button cc-terse"
          aria-label="Set up a sweep"
          title="Train several variants, and compare them"
          aria-pressed={showsSweep}
          onClick={() => setShowsSweep(!showsSweep)}
        >
          <SlidersHorizontal /> <span>Sweep…</span>
        </button>
        <button
          type="button"
          className="cc-button cc-terse"
          aria-label="Refresh"
          title="List the runs again"
          onClick={refresh}
        >
          <RefreshCw /> <span>Refresh</span>
        </button>
      </div>
    </div>
  );
}
