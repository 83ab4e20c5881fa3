import { type ReactNode, useState } from "react";
import { type Editor, useEditor } from "../editor/editor";
import { Popover } from "./Popover";

type Action = (text: string) => Promise<unknown>;

type Props = {
  title: string;
  explanation?: string;
  label: string;
  initial: string;
  /** What was typed for it before it was shown. */
  typed?: string;
  /** By the label of their button. Enter runs the first. */
  actions: Record<string, Action>;
  /** Offered only after a refusal that matches. */
  lastResort?: { when: RegExp; label: string; run: Action };
  /** Shown while an action is under way. */
  progress?: ReactNode;
  /** Further controls, under the line of text. */
  children?: ReactNode;
};

/** Asks for one line of text, and stays open with the reason if Python refuses it. */
export function Dialog(props: Props) {
  const { title, explanation, label, initial, typed, actions, lastResort, progress } = props;
  const editor = useEditor();
  const [text, setText] = useState(typed ?? initial);
  const [refusal, setRefusal] = useState("");
  const [working, setWorking] = useState(false);

  const attempt = async (action: Action | undefined) => {
    if (working) return;
    setWorking(true);
    try {
      await action?.(text);
      editor.dismiss();
    } catch (error) {
      setRefusal((error as Error).message);
      setWorking(false);
    }
  };
  const offered = Object.entries(actions);
  if (lastResort?.when.test(refusal)) offered.push([lastResort.label, lastResort.run]);

  return (
    <Popover label={title} className="cc-dialog">
      <h4>{title}</h4>
      {explanation && <p className="cc-quiet">{explanation}</p>}
      <label>
        {label}
        <input
          value={text}
          spellCheck={false}
          aria-invalid={refusal !== ""}
          onFocus={({ target }) => target.setSelectionRange(typed ? text.length : 0, text.length)}
          onChange={({ target }) => {
            setText(target.value);
            setRefusal("");
          }}
          onKeyDown={(event) => event.key === "Enter" && attempt(offered[0]?.[1])}
        />
      </label>
      {props.children}
      {refusal && (
        <p className="cc-refusal" role="alert">
          {refusal}
        </p>
      )}
      {working && progress}
      <footer>
        {working && <i className="cc-spinner" />}
        <button type="button" className="cc-button" onClick={() => editor.dismiss()}>
          Cancel
        </button>
        {offered.map(([name, action], index) => (
          <button
            type="button"
            key={name}
            className={index === 0 ? "cc-button cc-primary" : "cc-button"}
            onClick={() => attempt(action)}
          >
            {name}
          </button>
        ))}
      </footer>
    </Popover>
  );
}

Dialog.answer = (_: Editor, { actions, initial }: Props, text: string) =>
  Object.values(actions)[0]?.(text || initial);
