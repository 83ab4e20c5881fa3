import { type KeyboardEvent, useEffect, useId, useMemo, useState } from "react";
import { tinted } from "../canvas/families";
import { type Editor, useEditor } from "../editor/editor";
import { scopeOf } from "../editor/host";
import { type Anchor, Popover } from "./Popover";

export type Option = {
  key: string;
  label: string;
  detail?: string;
  family?: string;
  choose(): void;
};
type Source = Option[] | ((query: string) => Option[] | Promise<Option[]>);
type Props = {
  title: string;
  options: Source;
  hint?: string;
  typed?: string;
  moved?: number;
  near?: Anchor;
};

const MOST_SHOWN = 50;
export const MOVES: Record<string, number> = { ArrowDown: 1, ArrowUp: -1 };

/** The row that so many moves down lead to, in a list that wraps around. */
function rowAfter(moves: number, options: Option[] = []) {
  const count = Math.min(options.length, MOST_SHOWN) || 1;
  return ((moves % count) + count) % count;
}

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
export function Picker({ title, options, hint, typed = "", moved = 0, near }: Props) {
  const editor = useEditor();
  const id = useId();
  const [query, setQuery] = useState(typed);
  const [moves, setMoves] = useState(moved);
  const [arrived, setArrived] = useState<Option[] | null>(null);
  const found = useMemo(() => search(options, query), [options, query]);
  const shown = (Array.isArray(found) ? found : arrived)?.slice(0, MOST_SHOWN);
  const active = rowAfter(moves, shown);

  useEffect(() => {
    if (!Array.isArray(found)) found.then(setArrived, (error) => editor.say(error.message, true));
  }, [editor, found]);
  useEffect(() => {
    const option = scopeOf(editor.element).getElementById(`${id}-${active}`);
    option?.parentElement?.scrollTo({
      top: option.offsetTop - option.parentElement.clientHeight / 2,
    });
  }, [editor, id, active]);

  const choose = (option: Option | undefined) => {
    if (!option) return;
    editor.dismiss();
    option.choose();
  };
  const onKeyDown = (event: KeyboardEvent) => {
    const move = MOVES[event.key];
    if (move) setMoves(moves + move);
    else if (event.key !== "Enter") return;
    else if (Array.isArray(found)) choose(found[active]);
    else found.then((options) => choose(options[rowAfter(moves, options)]));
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
          setMoves(0);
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

Picker.answer = async (editor: Editor, { title, options }: Props, text: string, moved: number) => {
  const found = await search(options, text);
  const best = found[rowAfter(moved, found)];
  if (!best) throw new Error(`${title}: nothing matches "${text}".`);
  editor.turns.ahead(best.choose);
};
