/** biome-ignore-all lint/suspicious/noArrayIndexKey: tokens and guesses are known by their places */

import { type CSSProperties, useEffect, useState } from "react";
import { useEditor, useView } from "../editor/editor";
import type { TextReading } from "../protocol";
import { useLiveAnswer } from "../training/live";
import { percent } from "../training/numerals";
import { type Focus, Head, Heads } from "./Attention";
import { Token, visible } from "./Token";

type Props = { reading: TextReading };

const TYPING_PAUSE_MS = 250;
const shared = (share: number) => ({ "--cc-share": share }) as CSSProperties;

/** The text as the network divides it. Behind a token is its loss, and under it the attention. */
function Tokens({ reading, choose }: Props & { choose(position: number): void }) {
  const { tokens, position, surprises, attention, summary, when } = reading;
  return (
    <>
      <fieldset className="cc-tokens" aria-label="Tokens">
        {tokens.map((token, index) => {
          const [surprise = 0, words] = surprises[index] ?? [];
          const weight = attention?.row[index];
          const looked = weight !== undefined && `${percent(weight)} of the attention`;
          return (
            <button
              type="button"
              key={index}
              aria-pressed={index === position}
              title={`${visible(token)}: ${[words, looked].filter(Boolean).join("; ")}`}
              style={{ ...shared(surprise), "--cc-weight": weight ?? 0 } as CSSProperties}
              onClick={() => choose(index)}
            >
              {token.replace(/\n/g, "↵")}
            </button>
          );
        })}
      </fieldset>
      <p className="cc-key cc-quiet">
        {surprises.length > 0 && (
          <span>
            expected <i data-key="loss" /> surprising
          </span>
        )}
        {attention && (
          <span>
            <i data-key="attention" /> where <Token text={tokens[position] ?? ""} /> looks, in layer{" "}
            {attention.layer}, head {attention.head}
          </span>
        )}
        <span>Click a token to ask about it.</span>
        <output>{[summary, when].filter(Boolean).join(" · ")}</output>
      </p>
    </>
  );
}

function Chances({ reading: { predicts, chances, tokens, position } }: Props) {
  const token = <Token text={tokens[position] ?? ""} />;
  const longest = Math.max(...chances.flatMap(({ share, before }) => [share, before ?? 0])) || 1;
  return (
    <figure className="cc-panel" aria-label="Chances">
      <figcaption>
        <b>
          {predicts === "class" ? (
            "The text's class"
          ) : predicts === "next token" ? (
            <>What follows {token}</>
          ) : (
            <>What {token} is</>
          )}
        </b>
      </figcaption>
      <div className="cc-chances">
        {chances.map(({ name, share, before }, index) => (
          <div key={index} style={shared(share / longest)}>
            <Token text={name} />
            <i>{before !== null && <u style={shared(before / longest)} />}</i>
            <span>{percent(share)}</span>
            <span className="cc-quiet">{before !== null && `was ${percent(before)}`}</span>
          </div>
        ))}
      </div>
    </figure>
  );
}

/** The logit lens. A guess that agrees with the last layer's is marked. */
function Layers({ reading: { layers } }: Props) {
  const final = layers.at(-1)?.guess;
  return (
    <figure className="cc-panel" aria-label="Layers">
      <figcaption>
        <b>If it stopped at…</b>
      </figcaption>
      <div className="cc-guesses">
        {layers.map(({ name, address, guess, share }, index) => (
          <div key={index} title={address} data-final={guess === final}>
            <span className="cc-quiet">{name}</span>
            <Token text={guess} />
            <span>{percent(share)}</span>
          </div>
        ))}
      </div>
    </figure>
  );
}

function Read({ text }: { text: string }) {
  const [focus, setFocus] = useState<Focus & { of: string }>({
    position: null,
    layer: 0,
    head: 0,
    of: text,
  });
  const { layer, head } = focus;
  const position = focus.of === text ? focus.position : null;
  const look = (at: Partial<Focus>) => setFocus({ position, layer, head, of: text, ...at });
  const { answer, error, isStale } = useLiveAnswer("read_text", { text, position, layer, head });
  if (error || !answer) return <p className="cc-quiet cc-pending">{error ?? "Working…"}</p>;
  const heads = answer.attention && { reading: answer, attention: answer.attention, look };
  return (
    <div className="cc-read" aria-busy={isStale}>
      <Tokens reading={answer} choose={(position) => look({ position })} />
      <div className="cc-panels">
        {answer.chances.length > 0 && <Chances reading={answer} />}
        {answer.layers.length > 1 && <Layers reading={answer} />}
        {heads && <Heads {...heads} />}
        {heads && <Head {...heads} />}
      </div>
    </div>
  );
}

/** The prompt, once the typing has paused. */
export function useSettledPrompt() {
  const prompt = useView((view) => view.prompt);
  const [settled, setSettled] = useState(prompt);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(prompt), TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [prompt]);
  return settled;
}

export function Prompt() {
  const editor = useEditor();
  return (
    <textarea
      className="cc-prompt"
      aria-label="Prompt"
      placeholder="Type a text…"
      rows={1}
      spellCheck={false}
      value={useView((view) => view.prompt)}
      onChange={({ target }) => editor.set({ prompt: target.value })}
    />
  );
}

export function TextView() {
  const text = useSettledPrompt();
  return (
    <div className="cc-run cc-text">
      <header>
        <Prompt />
      </header>
      {text ? (
        <Read text={text} />
      ) : (
        <p className="cc-quiet cc-pending">
          Type a few words above, to see what the network expects, and where each head looks.
        </p>
      )}
    </div>
  );
}
