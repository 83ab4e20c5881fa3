import { ChevronLeft, ChevronRight, Footprints } from "lucide-react";
import { useEffect, useState } from "react";
import { useEditor, useView } from "../editor/editor";
import { goTo } from "../editor/navigation";
import { Figures } from "./Figures";
import { useLiveAnswer } from "./live";
import { NewSampleButton, NewSampleForm } from "./NewSample";

function Stepper({ noun, text, move }: { noun: string; text: string; move(by: number): void }) {
  return (
    <span className="cc-stepper">
      <button
        type="button"
        className="cc-icon"
        aria-label={`Previous ${noun}`}
        onClick={() => move(-1)}
      >
        <ChevronLeft />
      </button>
      {text}
      <button type="button" className="cc-icon" aria-label={`Next ${noun}`} onClick={() => move(1)}>
        <ChevronRight />
      </button>
    </span>
  );
}

function NodeFigures({ node, sample }: { node: string; sample: number | null }) {
  const { answer, error } = useLiveAnswer("look_at", { node, sample });
  return answer ? <Figures figures={answer} /> : <p className="cc-quiet">{error ?? "Working…"}</p>;
}

function Walk({ sample }: { sample: number | null }) {
  const editor = useEditor();
  const [position, setPosition] = useState(0);
  const { answer, error } = useLiveAnswer("pass_step", { position, sample });
  const node = answer?.node;
  useEffect(() => {
    if (node) goTo(editor, node);
  }, [editor, node]);
  if (!answer) return <p className="cc-quiet cc-pending">{error ?? "Working…"}</p>;
  return (
    <>
      <header>
        <Stepper
          noun="node"
          text={`${Math.min(position + 1, answer.count)} of ${answer.count}`}
          move={(by) => setPosition((at) => (at + by + answer.count) % answer.count)}
        />
        <output aria-label="Pass">
          <b>{answer.title}</b>
        </output>
      </header>
      <div className="cc-strip">
        <Figures figures={answer.figures} />
      </div>
    </>
  );
}

export function Inside() {
  const editor = useEditor();
  const sample = useView((view) => view.sample);
  const card = useView(() =>
    editor.selected.find(({ kind }) => !["note", "input", "output"].includes(kind)),
  );
  const [walking, setWalking] = useState(false);
  const [typing, setTyping] = useState(false);
  const { answer, error } = useLiveAnswer("try_sample", { sample });
  const count = answer?.count ?? 1;
  return (
    <div className="cc-run">
      <header>
        <Stepper
          noun="sample"
          text={
            sample === null
              ? `Your ${answer?.noun ?? "sample"}`
              : `Test sample ${(sample % count) + 1}`
          }
          move={(by) => editor.set({ sample: ((sample ?? -by) + by + count) % count })}
        />
        {answer && (
          <NewSampleButton
            noun={answer.noun}
            isUpload={answer.takesPictures}
            isOpen={typing && !walking}
            toggle={() => {
              setTyping(walking || !typing);
              setWalking(false);
            }}
          />
        )}
        <button
          type="button"
          className="cc-button"
          aria-pressed={walking}
          onClick={() => setWalking(!walking)}
        >
          <Footprints /> Step through
        </button>
        <output className="cc-quiet">
          {error ??
            (walking ? "" : card ? `Inside ${card.address}` : "Select a node to see inside it.")}
        </output>
      </header>
      {!answer ? (
        !error && <p className="cc-quiet cc-pending">Working…</p>
      ) : walking ? (
        <Walk sample={sample} />
      ) : (
        <div className="cc-strip">
          {typing && !answer.takesPictures && <NewSampleForm sample={sample} />}
          <Figures figures={card ? answer.figures.slice(0, 1) : answer.figures} />
          {card && <NodeFigures node={card.id} sample={sample} />}
        </div>
      )}
    </div>
  );
}
