import { RotateCcw, Variable } from "lucide-react";
import { useEffect, useId, useState } from "react";
import { useEditor } from "../editor/editor";
import { Dialog } from "../overlays/Dialog";
import type { Field } from "../protocol";

type Props = { node: string; field: Field };

const CHECK_AFTER_MS = 150;

function originOf({ origin, name, argument }: Field) {
  if (origin !== "argument") return origin === "follows" ? "from its input" : "";
  return argument === name ? "for this instance" : `for this instance, as ${argument}`;
}

/** Asks what to call the block's argument that an attribute takes its value from. */
function ArgumentDialog({ node, field: { name, label, origin, ...field } }: Props) {
  const editor = useEditor();
  const expose = (argument: string) => editor.edit("expose", { node, name, argument });
  const unexpose = () => editor.edit("unexpose", { node, name });
  return (
    <Dialog
      title={`${label} as an argument of its block`}
      explanation="Each instance has its own value, and keeps the one that it has now."
      label="Argument's name"
      initial={field.argument ?? name}
      actions={
        origin === "argument"
          ? { Rename: expose, [`Use ${field.text} in all`]: unexpose }
          : { "Make an argument": expose }
      }
    />
  );
}

/** One attribute of a node or, where `node` is empty, of the design as a whole. */
export function FieldRow({ node, field }: Props) {
  const editor = useEditor();
  const id = useId();
  const [draft, setDraft] = useState<string | null>(null);
  const [refused, setRefused] = useState({ text: "", reason: "" });
  const { name, control } = field;
  const isArgument = field.origin === "argument";
  const text = draft ?? field.text;
  const refusal = refused.text === draft ? refused.reason : "";

  // biome-ignore lint/correctness/useExhaustiveDependencies: Python's new value ends the draft
  useEffect(() => setDraft(null), [field.text, field.origin]);
  useEffect(() => {
    if (!draft) return;
    const check = () =>
      editor
        .ask("check", { node, name, text: draft })
        .catch((error: Error) => setRefused({ text: draft, reason: error.message }));
    const timer = setTimeout(check, CHECK_AFTER_MS);
    return () => clearTimeout(timer);
  }, [editor, node, name, draft]);

  const commit = (value: string | null) =>
    editor.inTurn(async () => {
      try {
        await editor.edit("assign", { node, name, text: value });
        setDraft((latest) => (latest === (value ?? "") ? null : latest));
      } catch (error) {
        setRefused({ text: value ?? "", reason: (error as Error).message });
        throw error;
      }
    });
  const shared = { id, "aria-invalid": refusal !== "", "aria-describedby": `${id}-note` };

  return (
    <div
      className="cc-field"
      title={field.help}
      data-origin={draft === null ? field.origin : "set"}
    >
      <label htmlFor={id}>{field.label}</label>
      {control === "flag" ? (
        <input
          {...shared}
          type="checkbox"
          checked={text === "True"}
          onChange={({ target }) => {
            setDraft(target.checked ? "True" : "False");
            commit(target.checked ? "True" : "False");
          }}
        />
      ) : control === "choice" ? (
        <select {...shared} value={text} onChange={({ target }) => commit(target.value)}>
          {[...new Set([...field.options, text])].map((option) => (
            <option key={option}>{option}</option>
          ))}
        </select>
      ) : (
        <input
          {...shared}
          value={text}
          inputMode={control === "number" ? "decimal" : "text"}
          list={`${id}-options`}
          spellCheck={false}
          autoComplete="off"
          onFocus={({ target }) => target.select()}
          onChange={({ target }) => setDraft(target.value)}
          onBlur={() => draft !== null && commit(draft.trim() ? draft : null)}
          onKeyDown={(event) => {
            const step = { ArrowUp: 1, ArrowDown: -1 }[event.key];
            if (step && /^-?\d+$/.test(text)) setDraft(String(Number(text) + step));
            else if (event.key === "Escape" && draft !== null) setDraft(null);
            else if (event.key !== "Enter" || event.shiftKey) return;
            else if (!refusal) editor.focus();
            event.preventDefault();
          }}
        />
      )}
      {control === "text" && field.options.length > 0 && (
        <datalist id={`${id}-options`}>
          {field.options.map((option) => (
            <option key={option} value={option} />
          ))}
        </datalist>
      )}
      <span className="cc-field-actions">
        {field.argument && (
          <button
            type="button"
            className="cc-icon"
            aria-label={
              isArgument
                ? `Rename or end the argument ${field.argument}`
                : `Let each instance choose its ${field.label}`
            }
            title={
              isArgument
                ? "Rename the argument, or give all instances one value"
                : "Make it an argument of the block, so that each instance has its own"
            }
            onClick={() => editor.show(<ArgumentDialog node={node} field={field} />)}
          >
            <Variable />
          </button>
        )}
        {field.resettable && (
          <button
            type="button"
            className="cc-icon"
            tabIndex={-1}
            aria-label={`Reset ${field.label}`}
            title="Back to the default (or empty the field)"
            onClick={() => {
              editor.focus();
              commit(null);
            }}
          >
            <RotateCcw />
          </button>
        )}
      </span>
      <small id={`${id}-note`} className={refusal ? "cc-refusal" : undefined}>
        {refusal || (draft === null && originOf(field))}
      </small>
    </div>
  );
}
