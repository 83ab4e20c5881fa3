/** biome-ignore-all lint/suspicious/noArrayIndexKey: a field is known by its place */

import { ImageUp, Keyboard } from "lucide-react";
import { type FormEvent, useEffect, useState } from "react";
import { type Editor, useEditor } from "../editor/editor";
import type { FormEntry } from "../protocol";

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

function choosePicture(editor: Editor) {
  const input = Object.assign(document.createElement("input"), { type: "file", accept: "image/*" });
  input.onchange = () =>
    editor.inTurn(async () => {
      const file = input.files?.[0];
      if (!file) return;
      await editor.edit("upload_picture", {}, [await (await smaller(file)).arrayBuffer()]);
      editor.set({ sample: null });
    });
  input.click();
}

type ButtonProps = {
  noun: string;
  isUpload: boolean;
  isOpen: boolean;
  toggle(): void;
};

/** Asks for a picture's file, or opens the form for any other kind of sample. */
export function NewSampleButton({ noun, isUpload, isOpen, toggle }: ButtonProps) {
  const editor = useEditor();
  return (
    <button
      type="button"
      className="cc-button"
      aria-pressed={isUpload ? undefined : isOpen}
      onClick={isUpload ? () => choosePicture(editor) : toggle}
    >
      {isUpload ? <ImageUp /> : <Keyboard />} Try a {noun}
    </button>
  );
}

function Entry({ entry, change }: { entry: FormEntry; change(text: string): void }) {
  const { name, text, options, isLong } = entry;
  const shared = {
    "aria-label": name,
    value: text,
    onChange: ({ target }: { target: { value: string } }) => change(target.value),
  };
  return (
    <div data-long={isLong}>
      <span title={name}>{name}</span>
      {options.length > 0 ? (
        <select {...shared}>
          {[...new Set([...options, text])].map((option) => (
            <option key={option}>{option}</option>
          ))}
        </select>
      ) : isLong ? (
        <textarea {...shared} spellCheck={false} />
      ) : (
        <input {...shared} spellCheck={false} autoComplete="off" />
      )}
    </div>
  );
}

/** It starts from the test sample that is shown, so that one value is quickly changed. */
export function NewSampleForm({ sample }: { sample: number | null }) {
  const editor = useEditor();
  const [entries, setEntries] = useState<FormEntry[]>([]);
  const [refusal, setRefusal] = useState("");
  useEffect(() => {
    let current = true;
    setRefusal("");
    editor.ask("sample_form", { sample }).then(
      (answer) => current && setEntries(answer),
      (error: Error) => current && setRefusal(error.message),
    );
    return () => {
      current = false;
    };
  }, [editor, sample]);

  const submit = async (event: FormEvent) => {
    event.preventDefault();
    try {
      await editor.edit("type_sample", { texts: entries.map(({ text }) => text) });
      setRefusal("");
      editor.set({ sample: null });
    } catch (error) {
      setRefusal((error as Error).message);
    }
  };
  return (
    <form className="cc-new-sample" aria-label="New sample" onSubmit={submit}>
      <div className="cc-scroll">
        {entries.map((entry, place) => (
          <Entry
            key={place}
            entry={entry}
            change={(text) =>
              setEntries(entries.map((each) => (each === entry ? { ...entry, text } : each)))
            }
          />
        ))}
      </div>
      <footer>
        <button type="submit" className="cc-button cc-primary">
          Predict
        </button>
        <small className="cc-refusal" role="alert" title={refusal}>
          {refusal}
        </small>
      </footer>
    </form>
  );
}
