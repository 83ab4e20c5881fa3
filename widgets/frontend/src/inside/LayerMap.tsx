/** biome-ignore-all lint/suspicious/noArrayIndexKey: points are known by their places */

import { type CSSProperties, useState } from "react";
import { overlaps } from "../canvas/geometry";
import { useEditor, useView } from "../editor/editor";
import type { Box, MapMethod, LayerMap as Mapped, MapSource } from "../protocol";
import { colourOf } from "../training/Chart";
import { useLiveAnswer } from "../training/live";
import { Prompt, useSettledPrompt } from "./TextView";
import { visible } from "./Token";

const METHODS: Record<MapMethod, string> = { pca: "PCA", "t-sne": "t-SNE" };
const SOURCES: Record<MapSource, string> = {
  table: "The vocabulary",
  data: "The test text",
  text: "Your text",
};
const MOST_GROUPS = 20;
/** As shares of the map's usual size. */
const [LETTER_WIDTH, LETTER_HEIGHT] = [0.012, 0.035];

function Choice<Value extends string>(props: {
  label: string;
  names: Record<Value, string>;
  value: Value;
  choose(value: Value): void;
}) {
  return (
    <select
      aria-label={props.label}
      value={props.value}
      onChange={({ target }) => props.choose(target.value as Value)}
    >
      {Object.entries<string>(props.names).map(([value, name]) => (
        <option key={value} value={value}>
          {name}
        </option>
      ))}
    </select>
  );
}

/** Whether each token's label covers no earlier one's. The others are dots. */
function legible(points: Mapped["points"]) {
  const taken: Box[] = [];
  return points.map(([x, y, label]) => {
    const width = LETTER_WIDTH * (label.trim().length || 1);
    const box: Box = [x - width / 2, y, width, LETTER_HEIGHT];
    return !taken.some((other) => overlaps(other, box)) && taken.push(box) > 0;
  });
}

function Plot({ map: { points, groups, samples } }: { map: Mapped }) {
  const editor = useEditor();
  const isLegible = samples.length ? [] : legible(points);
  const [pointed, setPointed] = useState<number | null>(null);
  return (
    <>
      <figure className="cc-map" aria-label="Map">
        {points.map(([x, y, label, group], index) => {
          const sample = samples[index];
          const shared = {
            title: label,
            "data-faint": (pointed !== null && pointed !== group) || undefined,
            style: { "--cc-x": x, "--cc-y": y, "--cc-family": colourOf(group) } as CSSProperties,
          };
          if (sample === undefined && !isLegible[index]) return <i key={index} {...shared} />;
          return sample === undefined ? (
            <span key={index} {...shared}>
              {visible(label.trim() || label)}
            </span>
          ) : (
            <button
              type="button"
              key={index}
              tabIndex={-1}
              {...shared}
              onClick={() => editor.set({ sample, insideView: "Sample" })}
            />
          );
        })}
      </figure>
      <ul className="cc-groups" onPointerLeave={() => setPointed(null)}>
        {groups.slice(0, MOST_GROUPS).map(
          (name, group) =>
            name && (
              <li key={name} onPointerEnter={() => setPointed(group)}>
                <i className="cc-swatch" style={{ background: colourOf(group) }} /> {name}
              </li>
            ),
        )}
        {groups.length > MOST_GROUPS && <li>and {groups.length - MOST_GROUPS} more</li>}
      </ul>
    </>
  );
}

export function LayerMap({ takesText }: { takesText: boolean }) {
  const editor = useEditor();
  const card = useView(() =>
    editor.selected.find(({ kind }) => !["note", "output"].includes(kind)),
  );
  const [method, setMethod] = useState<MapMethod>("pca");
  const [chosen, setSource] = useState<MapSource | null>(null);
  const isTable = !card || card.type === "Embedding";
  const source = takesText ? (chosen ?? (isTable ? "table" : "data")) : "data";
  const prompt = useSettledPrompt();
  const { answer, error, isStale } = useLiveAnswer("layer_map", {
    node: card?.id ?? null,
    source,
    method,
    text: source === "text" ? prompt : "",
  });
  return (
    <div className="cc-run">
      <header>
        {takesText && <Choice label="Points" names={SOURCES} value={source} choose={setSource} />}
        <Choice label="Projection" names={METHODS} value={method} choose={setMethod} />
        {source === "text" && <Prompt />}
        <output className="cc-quiet">
          {answer && !error && (
            <>
              <b>{answer.address}</b>: {[answer.caption, answer.when].filter(Boolean).join(", ")}.
              {!card && " Select a node to see its map."}
            </>
          )}
        </output>
      </header>
      {answer && !error ? (
        <div className="cc-mapped" aria-busy={isStale}>
          <Plot map={answer} />
        </div>
      ) : (
        <p className="cc-quiet cc-pending">{error ?? "Working…"}</p>
      )}
    </div>
  );
}
