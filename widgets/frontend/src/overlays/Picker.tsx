import { type KeyboardEvent, useEffect, useId, useMemo, useState } from "react";
import { tinted } from "../canvas/families";
import { type Editor, useEditor } from "../editor/editor";
import { type Anchor, Popover } from "./Popover";

export type Option = {
  key: string;
  label: string;
  detail?: string;
  family?: string;
  choose(): void;
};
type Source = Option[] | ((query: string) => Option[] | Promise<Option[]>);
type Props = { title: string; options: Source; hint?: string; typed?: string; near?: Anchor };

const MOST_SHOWN = 50;

export function narrowed(options: Option[], query: string) {
  const wanted = query.trim().toLowerCase();
  const starts = ({ label }: Option) => Number(label.toLowerCase().startsWith(wanted));
  return options
    .filter(({ label }) => label.toLowerCase().includes(wanted))
    .sort((a, b) => starts(b) - starts(a));
}

function search(options: Source, query: string) {
  return Array.isArray(options) ? narrowed(options, query) : options(query);
}

/** A list to choose from, narrowed by typing. */
export function Picker({ title, options, hint, typed = "", near }: Props) {
  const editor = useEditor();
  const id = useId();
  const [query, setQuery] = useState(typed);
  const [active, setActive] = useState(0);
  const [arrived, setArrived] = useState<Option[] | null>(null);
  const found = useMemo(() => search(options, query), [options, query]);
  const shown = (Array.isArray(found) ? found : arrived)?.slice(0, MOST_SHOWN);

  useEffect(() => {
    if (!Array.isArray(found)) found.then(setArrived, (error) => editor.say(error.message, true));
  }, [editor, found]);
  useEffect(() => {
    const option = document.getElementById(`${id}-${active}`);
    option?.parentElement?.scrollTo({
      top: option.offsetTop - option.parentElement.clientHeight / 2,
    });
  }, [id, active]);

  const choose = (option: Option | undefined) => {
    if (!option) return;
    editor.dismiss();
    option.choose();
  };
  const onKeyDown = (event: KeyboardEvent) => {
    const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (move && shown?.length) setActive((active + move + shown.length) % shown.length);
    else if (event.key !== "Enter") return;
    else if (Array.isArray(found)) choose(found[active]);
    else found.then((options) => choose(options[active]));
    event.preventDefault();
  };

  return (
    <Popover label={title} near={near} className="cc-picker">
      <h4>{title}</h4>
      <input
        role="combobox"
        aria-label={title}
        aria-expanded
        aria-controls={id}
        aria-activedescendant={`${id}-${active}`}
        spellCheck={false}
        value={query}
        onFocus={({ target }) => target.setSelectionRange(query.length, query.length)}
        onChange={({ target }) => {
          setQuery(target.value);
          setActive(0);
        }}
        onKeyDown={onKeyDown}
      />
      <div role="listbox" id={id} aria-label="Choices">
        {shown?.map((option, index) => (
          <button
            type="button"
            role="option"
            id={`${id}-${index}`}
            key={option.key}
            tabIndex={-1}
            aria-selected={index === active}
            onClick={() => choose(option)}
          >
            {option.family && (
              <i className="cc-swatch" style={tinted(editor.shared.palette, option.family)} />
            )}
            <b>{option.label}</b>
            <span title={option.detail}>{option.detail}</span>
          </button>
        ))}
        {!shown?.length && <p className="cc-quiet">{shown ? "Nothing matches." : "Looking…"}</p>}
      </div>
      {hint && <p className="cc-quiet">{hint}</p>}
    </Popover>
  );
}

Picker.answer = async (editor: Editor, { title, options }: Props, text: string) => {
  const [best] = await search(options, text);
  if (!best) throw new Error(`${title}: nothing matches "${text}".`);
  editor.turns.ahead(best.choose);
};
