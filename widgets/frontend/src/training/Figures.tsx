/** biome-ignore-all lint/suspicious/noArrayIndexKey: cells and tiles are known by their places */

import type { CSSProperties } from "react";
import { useEditor } from "../editor/editor";
import type { Figure } from "../protocol";
import { colourOf } from "./Chart";

type Of<Kind> = { figure: Extract<Figure, { kind: Kind }> };

const SMOOTH_FROM = 256;

/** A picture of few pixels shows each one crisply, and a drawing is scaled smoothly. */
function Pixels({ source, alt }: { source: string; alt: string }) {
  return (
    <img
      src={source}
      alt={alt}
      onLoad={({ currentTarget: image }) =>
        image.toggleAttribute("data-smooth", image.naturalHeight >= SMOOTH_FROM)
      }
    />
  );
}

function Gallery({ figure }: Of<"gallery">) {
  const editor = useEditor();
  return (
    <div className="cc-gallery" data-large={figure.large}>
      {figure.items.length === 0 && <span className="cc-quiet">None.</span>}
      {figure.items.map(([source, caption, sample], index) => (
        <button
          type="button"
          key={index}
          title={caption}
          disabled={sample === null}
          onClick={() => editor.set({ sample, tab: "Inside" })}
        >
          <Pixels source={source} alt="" />
          <span>{caption}</span>
        </button>
      ))}
    </div>
  );
}

function Passages({ figure }: Of<"passages">) {
  const editor = useEditor();
  if (figure.items.length === 0) return <span className="cc-quiet">None.</span>;
  return figure.items.map(([text, caption, sample]) => (
    <button
      type="button"
      className="cc-passage"
      key={sample}
      onClick={() => editor.set({ sample, tab: "Inside" })}
    >
      <span className="cc-quiet">{caption}</span>
      {text}
    </button>
  ));
}

function Table({ columns = [], rows }: { columns?: string[]; rows: string[][] }) {
  return (
    <table className="cc-table" data-numbers={columns.length === 0}>
      <thead hidden={!columns.some(Boolean)}>
        <tr>
          {columns.map((name, index) => (
            <th key={index}>{name}</th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((cells, row) => (
          <tr key={row}>
            {cells.map((cell, column) => (
              <td key={column}>{cell}</td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

function Matrix({ figure: { classes, counts } }: Of<"matrix">) {
  return (
    <table className="cc-matrix">
      <tbody>
        {counts.map((cells, row) => {
          const total = cells.reduce((sum, count) => sum + count, 0) || 1;
          return (
            <tr key={row}>
              <th scope="row">{classes[row]}</th>
              {cells.map((count, column) => (
                <td
                  key={column}
                  title={`${count} of ${classes[row]} were taken for ${classes[column]}`}
                  data-right={row === column}
                  style={{ "--cc-share": Math.sqrt(count / total) } as CSSProperties}
                >
                  {count || ""}
                </td>
              ))}
            </tr>
          );
        })}
      </tbody>
    </table>
  );
}

function Content({ figure }: { figure: Figure }) {
  switch (figure.kind) {
    case "passages":
      return <Passages figure={figure} />;
    case "continuation":
      return (
        <p className="cc-continuation">
          <b>{figure.given}</b>
          {figure.added}
        </p>
      );
    case "drawing":
    case "picture":
      return <Pixels source={figure.source} alt={figure.title} />;
    case "gallery":
      return <Gallery figure={figure} />;
    case "table":
      return <Table columns={figure.columns} rows={figure.rows} />;
    case "numbers":
      return <Table rows={figure.rows} />;
    case "matrix":
      return <Matrix figure={figure} />;
    case "bars":
      return figure.items.map(([name, length, text], index) => (
        <div className="cc-bar" key={index} style={{ "--cc-share": length } as CSSProperties}>
          <span title={name}>{name}</span>
          <i style={figure.coloured ? { background: colourOf(index) } : undefined} />
          <span>{text}</span>
        </div>
      ));
    case "histogram": {
      const most = Math.max(...figure.counts, 1);
      return (
        <>
          <div className="cc-histogram">
            {figure.counts.map((count, index) => (
              <i key={index} style={{ height: `${(100 * count) / most}%` }} />
            ))}
          </div>
          <div className="cc-ends">
            <span>{figure.ends[0]}</span>
            <span>{figure.ends[1]}</span>
          </div>
        </>
      );
    }
  }
}

function Framed({ figure }: { figure: Figure }) {
  const caption =
    figure.when ??
    (figure.kind === "matrix" ? "true ↓ predicted →" : "caption" in figure ? figure.caption : "");
  return (
    <figure className="cc-figure" aria-label={figure.title} data-kind={figure.kind}>
      <figcaption title={`${figure.title} ${caption}`}>
        <b>{figure.title}</b> <span className="cc-quiet">{caption}</span>
      </figcaption>
      <div>
        <Content figure={figure} />
      </div>
    </figure>
  );
}

/** Histograms come last, in two rows: values above, and their gradients below. */
export function Figures({ figures = [] }: { figures?: Figure[] }) {
  const framed = (isHistogram: boolean) =>
    figures
      .filter(({ kind }) => (kind === "histogram") === isHistogram)
      .map((figure) => <Framed key={figure.title} figure={figure} />);
  const histograms = framed(true);
  return (
    <>
      {framed(false)}
      {histograms.length > 0 && <div className="cc-histograms">{histograms}</div>}
    </>
  );
}
