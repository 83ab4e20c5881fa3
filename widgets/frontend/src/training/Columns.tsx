/** biome-ignore-all lint/suspicious/noArrayIndexKey: cells are known by their places */

import { useAnswer, useEditor } from "../editor/editor";
import type { Figure } from "../protocol";
import { Figures } from "./Figures";

/** A table's first rows, with each column's role above them, and then the data's other figures. */
export function Columns({ figures, readings }: { figures: Figure[]; readings: number }) {
  const editor = useEditor();
  const { answer } = useAnswer("table_preview", {}, readings);
  const [first] = answer?.columns ?? [];
  if (!answer || !first) return <Figures figures={figures} />;
  const { columns, roles } = answer;
  return (
    <>
      <figure className="cc-figure cc-columns" aria-label="Columns">
        <div>
          <table className="cc-table">
            <thead>
              <tr>
                {columns.map(({ name, role, kind }, place) => (
                  <th key={place} data-role={role}>
                    <span title={name}>
                      {name} <small className="cc-quiet">{kind}</small>
                    </span>
                    <select
                      aria-label={`Role of ${name}`}
                      value={role}
                      onChange={({ target }) =>
                        editor.send("choose_role", { column: name, role: target.value })
                      }
                    >
                      {roles.map((each) => (
                        <option key={each}>{each}</option>
                      ))}
                    </select>
                  </th>
                ))}
              </tr>
            </thead>
            <tbody>
              {first.cells.map((_, row) => (
                <tr key={row}>
                  {columns.map(({ cells, role }, place) => (
                    <td key={place} data-role={role}>
                      {cells[row]}
                    </td>
                  ))}
                </tr>
              ))}
            </tbody>
          </table>
        </div>
      </figure>
      <Figures figures={figures.filter(({ kind }) => kind !== "table")} />
    </>
  );
}
