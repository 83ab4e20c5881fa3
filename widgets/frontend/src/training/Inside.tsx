import { ChevronLeft, ChevronRight, Footprints, ImageUp } from "lucide-react";
import { useEffect, useState } from "react";
import { type Editor, useEditor, useView } from "../editor/editor";
import { goTo } from "../editor/navigation";
import { Figures } from "./Figures";
import { useLiveAnswer } from "./live";

const LONGEST_SIDE = 1024;

/** A photo is made smaller first, since the Jupyter server drops a message of over 10 MB. */
async function smaller(file: File) {
  if (file.size < 4_000_000) return file;
  const picture = await createImageBitmap(file);
  const scale = Math.min(1, LONGEST_SIDE / Math.max(picture.width, picture.height));
  const canvas = new OffscreenCanvas(picture.width * scale, picture.height * scale);
  canvas.getContext("2d")?.drawImage(picture, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob();
}

function choosePicture(editor: Editor, uploaded: () => void) {
  const input = Object.assign(document.createElement("input"), { type: "file", accept: "image/*" });
  input.onchange = () =>
    editor.inTurn(async () => {
      const file = input.files?.[0];
      if (!file) return;
      await editor.edit("upload_picture", {}, [await (await smaller(file)).arrayBuffer()]);
      editor.set({ sample: null });
      uploaded();
    });
  input.click();
}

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

function Sample({ onUpload }: { onUpload(): void }) {
  const editor = useEditor();
  const sample = useView((view) => view.sample);
  const card = useView(() =>
    editor.selected.find(({ kind }) => !["note", "input", "output"].includes(kind)),
  );
  const [walking, setWalking] = useState(false);
  const { answer, error } = useLiveAnswer("try_sample", { sample });
  const count = answer?.count ?? 1;
  return (
    <div className="cc-run">
      <header>
        <Stepper
          noun="sample"
          text={sample === null ? "Your picture" : `Test sample ${(sample % count) + 1}`}
          move={(by) => editor.set({ sample: ((sample ?? -by) + by + count) % count })}
        />
        {answer?.takesPictures && (
          <button
            type="button"
            className="cc-button"
            onClick={() => choosePicture(editor, onUpload)}
          >
            <ImageUp /> Try a picture
          </button>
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
          <Figures figures={card ? answer.figures.slice(0, 1) : answer.figures} />
          {card && <NodeFigures node={card.id} sample={sample} />}
        </div>
      )}
    </div>
  );
}

export function Inside() {
  const [uploads, setUploads] = useState(0);
  return <Sample key={uploads} onUpload={() => setUploads(uploads + 1)} />;
}
