/** biome-ignore-all lint/suspicious/noArrayIndexKey: tokens, layers and heads are known by their places */

import { Volume2, VolumeX } from "lucide-react";
import type { CSSProperties } from "react";
import { useEditor } from "../editor/editor";
import type { Attended, TextReading } from "../protocol";
import { visible } from "./Token";

export type Focus = { position: number | null; layer: number; head: number };
type Props = { reading: TextReading; attention: Attended; look(at: Partial<Focus>): void };

const MOST_LABELLED = 14;

/** Every head at a glance: a row for each layer. */
export function Heads({ attention: { layers, layer, head }, look }: Props) {
  const columns = Math.max(...layers.map((heads) => heads.length));
  return (
    <figure className="cc-panel" aria-label="Heads">
      <figcaption>
        <b>Attention heads</b>
      </figcaption>
      <div
        className="cc-heads"
        style={{ "--cc-columns": columns, "--cc-rows": layers.length } as CSSProperties}
      >
        <span />
        {Array.from({ length: columns }, (_, column) => (
          <span key={column}>{column}</span>
        ))}
        {layers.map((heads, row) => [
          <span key={row} title={heads[0]?.address} data-starts>
            layer {row}
          </span>,
          ...heads.map(({ picture, isMuted }, column) => (
            <button
              type="button"
              key={`${row} ${column}`}
              aria-label={`Layer ${row}, head ${column}`}
              aria-pressed={row === layer && column === head}
              data-muted={isMuted || undefined}
              onClick={() => look({ layer: row, head: column })}
            >
              <img src={picture} alt="" />
            </button>
          )),
        ])}
      </div>
    </figure>
  );
}

/** One head: a row for each token that looks, and a column for each that is looked at. */
export function Head({ reading: { tokens, position }, attention, look }: Props) {
  const editor = useEditor();
  const { layers, layer, head, picture } = attention;
  const { node, number = 0, isMuted, address } = layers[layer]?.[head] ?? {};
  const isLabelled = tokens.length <= MOST_LABELLED;
  const label = (token: string) => isLabelled && visible(token.trim() || token);
  return (
    <figure className="cc-panel" aria-label="Head">
      <figcaption title={address}>
        <b>
          Layer {layer}, head {head}
        </b>
        {node && (
          <button
            type="button"
            className="cc-button"
            aria-pressed={isMuted}
            onClick={() => editor.send("what_if", { node, kind: "head", number })}
          >
            {isMuted ? <Volume2 /> : <VolumeX />} {isMuted ? "Unmute" : "Mute"}
          </button>
        )}
      </figcaption>
      <div
        className="cc-head"
        data-labelled={isLabelled}
        data-muted={isMuted || undefined}
        style={{ "--cc-count": tokens.length } as CSSProperties}
      >
        <div className="cc-lookers">
          {tokens.map((token, row) => (
            <span key={row}>{label(token)}</span>
          ))}
        </div>
        <div className="cc-weights">
          <img src={picture} alt="Each row shows where one token looks" />
          {tokens.map((token, row) => (
            <button
              type="button"
              key={row}
              tabIndex={-1}
              title={`Where ${visible(token)} looks`}
              data-chosen={row === position || undefined}
              onClick={() => look({ position: row })}
            />
          ))}
        </div>
        <span className="cc-quiet">{isLabelled ? "looks at" : ""}</span>
        <div className="cc-looked">
          {tokens.map((token, column) => (
            <span key={column}>{label(token)}</span>
          ))}
        </div>
      </div>
    </figure>
  );
}
