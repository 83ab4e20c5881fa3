import { ChevronRight } from "lucide-react";
import { useState } from "react";
import { tinted } from "../canvas/families";
import { ENTRY_TYPE } from "../canvas/gestures";
import { addEntry } from "../commands/build";
import { useEditor, useView } from "../editor/editor";
import { searchEntries } from "../editor/search";
import type { Entry } from "../protocol";

const OPEN_FAMILIES = 2;

function Item({ entry, isTemplate }: { entry: Entry; isTemplate?: boolean }) {
  const editor = useEditor();
  return (
    <button
      type="button"
      className="cc-entry"
      aria-label={isTemplate ? `Start from ${entry.name}` : `Add ${entry.name}`}
      title={entry.help}
      draggable={!isTemplate}
      onDragStart={(event) => event.dataTransfer.setData(ENTRY_TYPE, entry.key)}
      onClick={() => {
        editor.focus();
        if (isTemplate) editor.send("template", { key: entry.key });
        else addEntry(editor, entry.key);
      }}
    >
      <i className="cc-swatch" style={tinted(editor.shared.palette, entry.family)} />
      <b>{entry.name}</b>
      <span>{entry.help}</span>
    </button>
  );
}

type FamilyProps = { name: string; entries: Entry[]; isTemplate?: boolean; startsOpen?: boolean };

function Family({ name, entries, isTemplate, startsOpen = false }: FamilyProps) {
  const editor = useEditor();
  const [open, setOpen] = useState(startsOpen);
  return (
    <>
      <button
        type="button"
        className="cc-family"
        aria-expanded={open}
        onClick={() => setOpen(!open)}
      >
        <ChevronRight />
        <span>{name}</span>
        <i className="cc-swatch" style={tinted(editor.shared.palette, name)} />
      </button>
      {open &&
        entries.map((entry) => <Item key={entry.key} entry={entry} isTemplate={isTemplate} />)}
    </>
  );
}

export function Palette() {
  const editor = useEditor();
  const entries = useView((view) => view.shared.palette);
  const templates = useView((view) => view.shared.templates);
  const [query, setQuery] = useState("");
  const matches = searchEntries(entries, query);
  const matchingTemplates = searchEntries(templates, query);
  const families = [...new Set(entries.map(({ family }) => family))];
  return (
    <aside className="cc-palette" aria-label="Palette">
      <input
        type="search"
        aria-label="Search the palette"
        placeholder="Search layers…"
        value={query}
        onChange={({ target }) => setQuery(target.value)}
        onKeyDown={({ key }) =>
          key === "Enter" && query && matches[0] && addEntry(editor, matches[0].key)
        }
      />
      <div className="cc-scroll">
        {query.trim() ? (
          <>
            {matches.map((entry) => (
              <Item key={entry.key} entry={entry} />
            ))}
            {matchingTemplates.map((entry) => (
              <Item key={entry.key} entry={entry} isTemplate />
            ))}
            {matches.length + matchingTemplates.length === 0 && (
              <p className="cc-quiet">Nothing matches.</p>
            )}
          </>
        ) : (
          <>
            <Family name="Templates" entries={templates} isTemplate />
            {families.map((name, index) => (
              <Family
                key={name}
                name={name}
                entries={entries.filter(({ family }) => family === name)}
                startsOpen={index < OPEN_FAMILIES}
              />
            ))}
          </>
        )}
      </div>
    </aside>
  );
}
