import { type CSSProperties, useEffect } from "react";
import { type Editor, useEditor, useView } from "../editor/editor";
import { goTo } from "../editor/navigation";
import type { Colours, Measure } from "../protocol";
import { useLiveAnswer } from "./live";

const MEASURES: Record<Measure, string> = {
  activations: "Activation size",
  gradients: "Gradient size",
  time: "Time",
  memory: "Memory",
  parameters: "Parameters",
};

const MOST_UNFOLDED = 32;

/** The whole network at a glance, even where the canvas shows a part: a bar for each node. */
function Profile({ colours: { nodes, profile } }: { colours: Colours }) {
  const editor = useEditor();
  return (
    <figure className="cc-profile" aria-label="Profile">
      <div>
        {profile.map(([id, address]) => (
          <button
            type="button"
            key={id}
            tabIndex={-1}
            title={`${address}: ${nodes[id]?.[1]}`}
            style={{ "--cc-share": nodes[id]?.[0] } as CSSProperties}
            onClick={() => goTo(editor, id)}
          />
        ))}
      </div>
      <figcaption className="cc-ends">
        <span>input</span>
        <span>output</span>
      </figcaption>
    </figure>
  );
}

function Scale({ measure }: { measure: Measure }) {
  const editor = useEditor();
  const { answer, error } = useLiveAnswer("colours", { measure });
  useEffect(() => editor.set({ colours: answer ?? null }), [editor, answer]);
  useEffect(() => () => editor.set({ colours: null }), [editor]);
  if (!answer) return <p className="cc-quiet">{error ?? "Working…"}</p>;
  return (
    <>
      <div className="cc-ends cc-legend">
        <span>{answer.ends[0]}</span>
        <span>{answer.ends[1]}</span>
      </div>
      {answer.profile.length > 0 && <Profile colours={answer} />}
    </>
  );
}

/** What the colours mean, in a strip above the canvas. */
export function Legend() {
  const measure = useView((view) => view.measure);
  return (
    measure && (
      <div className="cc-colouring">
        <b>{MEASURES[measure]}</b>
        <Scale key={measure} measure={measure} />
      </div>
    )
  );
}

/** Equal blocks differ in their figures, so they are unfolded, unless they are too many. */
function colourBy(editor: Editor, measure: Measure | null) {
  editor.set({ measure });
  if (measure === null || measure === "parameters" || measure === "memory") return;
  const members = Object.values(editor.shared.cards).flatMap(({ repeat }) =>
    repeat?.folded && repeat.members.length <= MOST_UNFOLDED ? repeat.members : [],
  );
  if (members.length > 0)
    editor.inTurn(() => editor.ask("fold_repeat", { members, folded: false }));
}

/** The menu that colours each node by a figure. */
export function ColourBy() {
  const editor = useEditor();
  const measure = useView((view) => view.measure);
  return (
    <div className="cc-colour-by" data-active={measure !== null}>
      <span aria-hidden>Colour by</span>
      <select
        aria-label="Colour by"
        value={measure ?? ""}
        onChange={({ target }) => colourBy(editor, (target.value as Measure) || null)}
      >
        <option value="">Family</option>
        {Object.entries(MEASURES).map(([value, label]) => (
          <option key={value} value={value}>
            {label}
          </option>
        ))}
      </select>
    </div>
  );
}
