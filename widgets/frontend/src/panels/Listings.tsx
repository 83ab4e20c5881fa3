/** The Tree, Code and Summary tabs. */

import { Copy, SquarePlus } from "lucide-react";
import { type ReactNode, useMemo, useState } from "react";
import { useAnswer, useEditor, useView } from "../editor/editor";
import { canInsertCell, insertCell } from "../editor/host";
import type { ListingText } from "../protocol";
import { Lines } from "./Lines";

const TOKENS =
  /(?<comment>#.*)|(?<string>"[^"]*"|'[^']*')|\b(?<keyword>class|def|return|import|from|for|in|as|if|else|True|False|None)\b|\b(?<number>\d[\d.e-]*)/g;

function coloured(line: string) {
  const parts: ReactNode[] = [];
  let end = 0;
  for (const match of line.matchAll(TOKENS)) {
    const kind = Object.keys(match.groups ?? {}).find((name) => match.groups?.[name]);
    parts.push(
      line.slice(end, match.index),
      <span key={match.index} className={`cc-${kind}`}>
        {match[0]}
      </span>,
    );
    end = match.index + match[0].length;
  }
  return [...parts, line.slice(end)];
}

export function Pending({ error }: { error?: string }) {
  return <p className="cc-quiet cc-pending">{error ?? "Working…"}</p>;
}

export function Text({ label, listing }: { label: string; listing: ListingText }) {
  const selection = useView((view) => view.selection);
  const { lines, owners } = useMemo(() => {
    const lines = listing.text.trimEnd().split("\n");
    const owners: (string | null)[] = lines.map(() => null);
    // A line belongs to the node that has the fewest: a layer rather than its container.
    const claims = Object.entries(listing.lines)
      .reverse()
      .sort((a, b) => b[1].length - a[1].length);
    for (const [node, own] of claims) for (const line of own) owners[line] = node;
    return { lines, owners };
  }, [listing]);
  return (
    <Lines
      label={label}
      owners={owners}
      highlighted={selection.flatMap((id) => listing.lines[id] ?? [])}
    >
      {(line) => coloured(lines[line] ?? "")}
    </Lines>
  );
}

export function CopyButton({ text }: { text: string }) {
  const editor = useEditor();
  const copy = async () => {
    if (!navigator.clipboard) throw new Error("The browser allows copying only over HTTPS.");
    await navigator.clipboard.writeText(text);
    editor.say("Copied.");
  };
  return (
    <button
      type="button"
      className="cc-button"
      onClick={() => copy().catch((error) => editor.say(error.message, true))}
    >
      <Copy /> Copy
    </button>
  );
}

export function Tree() {
  const { answer, error } = useAnswer("tree", {});
  if (!answer) return <Pending error={error} />;
  return (
    <>
      <Text label="Printed tree" listing={answer} />
      <div className="cc-corner">
        <CopyButton text={answer.text} />
      </div>
    </>
  );
}

export function Code() {
  const editor = useEditor();
  const targets = useView((view) => view.shared.choices.code);
  const [target, setTarget] = useState(targets[0] ?? "");
  const { answer, error } = useAnswer("code", { target });
  const insert = async () => {
    const { text, weights } = await editor.ask("code_cell", { target });
    insertCell(editor.model, editor.element, text.trimEnd());
    editor.say(
      `The code is in a new cell below${weights ? `, and its weights in ${weights}` : ""}.`,
    );
  };
  return (
    <>
      {answer ? <Text label="Python code" listing={answer} /> : <Pending error={error} />}
      <div className="cc-corner">
        <select
          aria-label="Framework"
          value={target}
          onChange={(event) => setTarget(event.target.value)}
        >
          {targets.map((name) => (
            <option key={name}>{name}</option>
          ))}
        </select>
        {answer && <CopyButton text={answer.text} />}
        {answer && canInsertCell(editor.model) && (
          <button type="button" className="cc-button" onClick={() => editor.inTurn(insert)}>
            <SquarePlus /> Insert as a cell
          </button>
        )}
      </div>
    </>
  );
}

function Cells({ columns, cells }: { columns: string[]; cells: string[] }) {
  return (
    <div className="cc-cells">
      {columns.map((column, index) => (
        <span key={column}>{cells[index]}</span>
      ))}
    </div>
  );
}

export function Summary() {
  const { answer, error } = useAnswer("summary", {});
  const selection = useView((view) => view.selection);
  if (!answer) return <Pending error={error} />;
  const { columns, rows } = answer;
  return (
    <Lines
      label="Summary table"
      heading={<Cells columns={columns} cells={columns} />}
      owners={rows.map(({ node }) => node)}
      highlighted={rows.flatMap(({ node }, line) =>
        node && selection.includes(node) ? [line] : [],
      )}
    >
      {(line) => <Cells columns={columns} cells={rows[line]?.cells ?? []} />}
    </Lines>
  );
}
