import { useView } from "../editor/editor";

/** The task's scores in the latest test, each beside that of an answer that needs no network. */
export function Scores() {
  const { scores, trivialAnswer } = useView((view) => view.shared.training);
  if (scores.length === 0) return null;
  return (
    <figure className="cc-figure cc-scores" aria-label="Scores">
      <figcaption>
        <b>Scores</b>
      </figcaption>
      <div>
        <table className="cc-table">
          <thead>
            <tr>
              <td />
              <th>test</th>
              <th>baseline</th>
            </tr>
          </thead>
          <tbody>
            {scores.map(([name, value, baseline, isBetter]) => (
              <tr key={name}>
                <td>{name}</td>
                <td
                  data-better={isBetter}
                  title={isBetter ? undefined : "No better than the baseline"}
                >
                  {value}
                </td>
                <td>{baseline}</td>
              </tr>
            ))}
          </tbody>
        </table>
        <p className="cc-quiet">Baseline: {trivialAnswer}</p>
      </div>
    </figure>
  );
}
