import { useEffect, useRef } from "react";
import { useShallow } from "zustand/shallow";
import { tinted } from "../canvas/families";
import { isContainer } from "../canvas/geometry";
import type { CommandId } from "../commands";
import { useAnswer, useEditor, useView } from "../editor/editor";
import type { Card } from "../protocol";
import { CommandButton } from "./CommandButton";
import { FieldRow } from "./FieldRow";
import { ProblemRow } from "./Problems";

function Actions({ ids, labelled }: { ids: CommandId[]; labelled?: boolean }) {
  return (
    <div className={labelled ? "cc-actions cc-column" : "cc-actions"}>
      {ids.map((id) => (
        <CommandButton key={id} id={id} labelled={labelled} />
      ))}
    </div>
  );
}

/** The attributes and facts of a node, or of the whole network. */
function Sheet({ node }: { node: string }) {
  const editor = useEditor();
  const { answer, error } = useAnswer("inspect", { node });
  const editing = useView((view) => view.editing);
  const form = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (!editing || !answer) return;
    editor.set({ editing: false });
    form.current?.querySelector<HTMLElement>("input, select")?.focus({ preventScroll: true });
  }, [editor, editing, answer]);

  if (!answer) return <p className="cc-quiet">{error}</p>;
  const rows = (common: boolean) =>
    answer.fields
      .filter((field) => field.common === common)
      .map((field) => <FieldRow key={field.name} node={node} field={field} />);
  const rare = rows(false);
  return (
    <div ref={form}>
      {answer.help && <p className="cc-quiet">{answer.help}</p>}
      {answer.composite && <Actions labelled ids={["lookInside", "toBlock"]} />}
      {rows(true)}
      {rare.length > 0 && (
        <details>
          <summary>{rare.length} more</summary>
          {rare}
        </details>
      )}
      <dl className="cc-facts">
        {answer.facts.map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
    </div>
  );
}

function NodeInspector({ card }: { card: Card }) {
  const palette = useView((view) => view.shared.palette);
  const isPage = useView((view) => view.isPage);
  const problems = useView((view) => view.shared.problems).filter(({ node }) => node === card.id);
  const structure: CommandId[] = isContainer(card)
    ? ["enter", "ungroup"]
    : ["duplicate", "swap", "makeCell"];
  const isTerminal = card.kind === "input" || card.kind === "output";
  const actions: CommandId[] = isTerminal
    ? []
    : [...structure, "repeat", "freeze", "share", "whatIf"];
  return (
    <>
      <h3 style={tinted(palette, card.family)}>
        <i className="cc-swatch" />
        <b>{card.address}</b> <span>{card.type}</span>
      </h3>
      <Actions ids={["rename", ...actions, "remove"]} />
      {card.repeat?.folded && (
        <p className="cc-quiet">
          The first of {card.repeat.members.length} equal blocks.{" "}
          {!isPage && "Copy, move, freeze and delete act on them all."} What is below is this one's.
        </p>
      )}
      {problems.map((problem) => (
        <ProblemRow key={problem.message} problem={problem} />
      ))}
      <Sheet key={card.id} node={card.id} />
    </>
  );
}

export function Inspector() {
  const editor = useEditor();
  const selected = useView(useShallow(() => editor.selected));
  const name = useView((view) => view.shared.outline.trail[0]?.name);
  const [card] = selected;
  return (
    <aside className="cc-inspector cc-scroll" aria-label="Inspector">
      {!card ? (
        <>
          <h3>
            <b>{name}</b> <span>Network</span>
          </h3>
          <Sheet node="" />
        </>
      ) : selected.length > 1 ? (
        <>
          <h3>
            <b>{selected.length} nodes</b>
          </h3>
          <Actions
            labelled
            ids={["makeCell", "makeSequential", "makeList", "duplicate", "freeze", "remove"]}
          />
        </>
      ) : card.kind === "note" ? (
        <>
          <h3>
            <b>Sticky note</b>
          </h3>
          <Actions ids={["edit", "remove"]} />
          <p>{card.caption}</p>
        </>
      ) : (
        <NodeInspector card={card} />
      )}
    </aside>
  );
}
