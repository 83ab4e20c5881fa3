import { Info, PenLine, Square } from "lucide-react";
import { useLayoutEffect, useRef } from "react";
import { type Editor, useAnswer, useEditor, useView } from "../editor/editor";
import type { Written } from "../protocol";
import { Prompt } from "./TextView";

/** The settings as they are typed. */
export type Sampling = Record<keyof typeof FIELDS, string> & { chat: boolean };

const FIELDS = {
  tokens: { label: "Tokens", help: "The most tokens to add.", min: 1, step: 1, empty: "" },
  temperature: {
    label: "Temperature",
    help: "Lower is safer, and higher is wilder. 0 always takes the likeliest token.",
    min: 0,
    step: 0.1,
    empty: "1",
  },
  topK: {
    label: "Top k",
    help: "Draws only from so many of the likeliest tokens.",
    min: 1,
    step: 1,
    empty: "all",
  },
  seed: {
    label: "Seed",
    help: "The same seed gives the same text.",
    min: 0,
    step: 1,
    empty: "any",
  },
};

function write(editor: Editor, chats: boolean) {
  const { prompt, sampling } = editor.view;
  const whole = (text: string) =>
    text ? Math.min(Math.trunc(Number(text)), Number.MAX_SAFE_INTEGER) : null;
  editor.send("write", {
    prompt,
    tokens: whole(sampling.tokens) ?? 0,
    temperature: Number(sampling.temperature || 1),
    top_k: whole(sampling.topK),
    seed: whole(sampling.seed),
    chat: chats && sampling.chat,
  });
}

function Text({ written }: { written: Written }) {
  const page = useRef<HTMLDivElement>(null);
  const follows = useRef(true);
  // It keeps to the end of the text, unless the reader has scrolled back.
  useLayoutEffect(() => {
    if (follows.current) page.current?.scrollTo({ top: page.current.scrollHeight });
  });
  return (
    <div
      ref={page}
      className="cc-written"
      role="log"
      aria-label="Written text"
      aria-live={written.isRunning ? "off" : "polite"}
      data-running={written.isRunning}
      data-out-of-date={written.isOutOfDate}
      onScroll={({ currentTarget: { scrollTop, clientHeight, scrollHeight } }) => {
        follows.current = scrollTop + clientHeight > scrollHeight - 8;
      }}
    >
      <b>{written.prompt}</b>
      {written.isChat && <hr />}
      {written.text}
    </div>
  );
}

export function WriteView() {
  const editor = useEditor();
  const sampling = useView((view) => view.sampling);
  const written = useView((view) => view.shared.written);
  const chats = useAnswer("writing_offer", {}).answer?.chats ?? false;
  const change = (changes: Partial<Sampling>) =>
    editor.set({ sampling: { ...sampling, ...changes } });
  const stale = written?.isOutOfDate && "the network has changed since";
  const notes = [written?.status, written?.when, stale].filter(Boolean).join(" · ");
  return (
    // biome-ignore lint/a11y/noStaticElementInteractions: the key comes from its fields
    <div
      className="cc-run cc-write"
      onKeyDown={(event) => {
        const inField = event.target instanceof HTMLInputElement;
        if (event.key !== "Enter" || !(inField || event.ctrlKey || event.metaKey)) return;
        event.preventDefault();
        event.stopPropagation();
        write(editor, chats);
      }}
    >
      <header>
        <Prompt />
        <button
          type="button"
          className="cc-button"
          title="Continue the prompt (Ctrl+Enter)"
          onClick={() => write(editor, chats)}
        >
          <PenLine /> Generate
        </button>
        {/* A button of its own, so that a press just after the last token keeps the text. */}
        <button
          type="button"
          className="cc-button"
          aria-label="Stop writing"
          aria-disabled={!written?.isRunning}
          onClick={() => editor.send("stop_writing", {})}
        >
          <Square /> Stop
        </button>
      </header>
      <header>
        {Object.entries(FIELDS).map(([name, { label, help, min, step, empty }]) => (
          <label key={name} title={help}>
            {label}
            <input
              type="number"
              min={min}
              step={step}
              placeholder={empty}
              value={sampling[name as keyof typeof FIELDS]}
              onChange={({ target }) => change({ [name]: target.value })}
            />
          </label>
        ))}
        {chats && (
          <label title="Answers the prompt as a message, in the model's chat template.">
            <input
              type="checkbox"
              checked={sampling.chat}
              onChange={({ target }) => change({ chat: target.checked })}
            />
            Chat
          </label>
        )}
        <output className="cc-quiet" aria-label="Writing status" aria-live="off">
          {written?.isRunning && <i className="cc-spinner" />} {notes}
        </output>
      </header>
      {written?.remarks.map((remark) => (
        <p key={remark} className="cc-notice" role="note">
          <Info /> {remark}
        </p>
      ))}
      {written?.fault ? (
        <p className="cc-refusal" role="alert">
          {written.fault}
        </p>
      ) : written ? (
        <Text written={written} />
      ) : (
        <p className="cc-quiet cc-pending">Type a beginning, or none, and press Generate.</p>
      )}
    </div>
  );
}
