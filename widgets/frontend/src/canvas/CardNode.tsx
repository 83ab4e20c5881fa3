import { Handle, type NodeProps, Position } from "@xyflow/react";
import { ChevronDown, ChevronRight, Link2, Snowflake, Stethoscope } from "lucide-react";
import { type CSSProperties, memo } from "react";
import { useEditor, useView } from "../editor/editor";
import type { Card, Repeat } from "../protocol";
import type { FlowNode } from "./elements";
import { striped, tinted } from "./families";
import { isContainer, standsFor } from "./geometry";
import { isShuffled, type Ports } from "./ports";

const COMMUTATIVE = /\b(Add|AddN|Sum|Mul|Eltwise|Maximum|Minimum)$/;

/** Dots that need no wire are `spare`, and stay out of sight until one is dragged. */
function Dots({ card, ports, type }: { card: Card; ports: Ports; type: "source" | "target" }) {
  const names = type === "source" ? card.outputs : card.inputs;
  const isSpare = (port: number) => (type === "source" ? port > 0 : card.optional.includes(port));
  const isNumbered = isShuffled(ports) && card.kind !== "list" && !COMMUTATIVE.test(card.type);
  return names.map((name, port) => (
    <Handle
      // biome-ignore lint/suspicious/noArrayIndexKey: a port is known by its index
      key={port}
      id={String(port)}
      type={type}
      position={type === "source" ? Position.Bottom : Position.Top}
      style={{ left: ports.offsets[port] }}
      title={`${type === "source" ? "Output" : "Input"} ${name}`}
      data-spare={(isSpare(port) && !ports.wired.includes(port)) || undefined}
      data-number={isNumbered && ports.wired.includes(port) ? port + 1 : undefined}
    />
  ));
}

function RepeatBadge({ repeat: { members, folded } }: { repeat: Repeat }) {
  const editor = useEditor();
  const label = `Show ${folded ? "each of the" : "once the"} ${members.length} equal blocks`;
  return (
    <button
      type="button"
      className="cc-repeat nodrag"
      tabIndex={-1}
      data-folded={folded || undefined}
      aria-label={label}
      title={`${label} (Alt+E)`}
      onClick={(event) => {
        event.stopPropagation();
        editor.focus();
        editor.send("fold_repeat", { members, folded: !folded });
      }}
      onDoubleClick={(event) => event.stopPropagation()}
    >
      {folded ? `×${members.length}` : `1/${members.length}`}
    </button>
  );
}

function Fold({ card }: { card: Card }) {
  const editor = useEditor();
  const label = `${card.open ? "Collapse" : "Expand"} ${card.address}`;
  return (
    <button
      type="button"
      className="cc-fold nodrag"
      tabIndex={-1}
      aria-label={label}
      title={`${label} (Space)`}
      onClick={() => {
        editor.focus();
        editor.send("fold", { nodes: [card.id], open: !card.open });
      }}
      onDoubleClick={(event) => event.stopPropagation()}
    >
      {card.open ? <ChevronDown /> : <ChevronRight />}
    </button>
  );
}

export const CardNode = memo(({ data: { card, inlets, outlets } }: NodeProps<FlowNode>) => {
  const palette = useView((view) => view.shared.palette);
  const receiving = useView((view) => view.dropSpot?.into === card.id);
  const members = standsFor(card);
  const share = useView((view) => (card.open ? undefined : view.colours?.nodes[card.id]?.[0]));
  const figure = useView(({ colours }) => {
    const [first, last] = [card.id, members.at(-1) ?? ""].map((id) => colours?.nodes[id]?.[1]);
    return first === last ? first : `${first} … ${last}`;
  });
  const diagnosis = useView(
    ({ shared }) =>
      shared.training.diagnoses.find(({ nodes }) => nodes.some((id) => members.includes(id)))
        ?.message,
  );
  const altered = useView(({ shared }) =>
    shared.inside.altered.find(({ nodes }) =>
      nodes.slice(0, card.open ? 1 : undefined).some((id) => members.includes(id)),
    ),
  );
  const isWhole = altered?.nodes[0] === card.id && ["mute", "bypass"].includes(altered.kind);
  if (card.kind === "note") return <div className="cc-note">{card.caption}</div>;
  const isTerminal = card.kind === "input" || card.kind === "output";
  return (
    <div
      className="cc-card"
      style={
        {
          ...tinted(palette, card.family),
          ...striped(palette, card.contents),
          "--cc-share": share,
        } as CSSProperties
      }
      data-coloured={share !== undefined || undefined}
      data-shape={card.open ? "frame" : isContainer(card) ? "stack" : isTerminal ? "pill" : "tile"}
      data-problem={card.problem?.severity}
      data-altered={altered && (isWhole ? "whole" : "part")}
      data-receiving={receiving || undefined}
    >
      <div className="cc-title" title={`${card.address} · ${card.type} ${card.caption}`}>
        {isContainer(card) && <Fold card={card} />}
        <b>
          <bdi>{card.name}</bdi>
        </b>
        <span>{isTerminal ? card.caption : `${card.type} ${card.caption}`}</span>
        {card.repeat && <RepeatBadge repeat={card.repeat} />}
        {card.frozen && <Snowflake role="img" aria-label="Frozen" />}
        {card.shares && <Link2 role="img" aria-label={`Shares the weights of ${card.shares}`} />}
      </div>
      {card.rows.map(([left, right]) => (
        <div className="cc-row" key={left} title={left}>
          <span>
            <bdi>{left}</bdi>
          </span>
          <span>{right}</span>
        </div>
      ))}
      {card.problem && !card.open && (
        <div className="cc-complaint" title={card.problem.message}>
          {card.problem.message}
        </div>
      )}
      {((!card.open && (figure || diagnosis)) || altered) && (
        <div className="cc-reading" title={diagnosis}>
          {!card.open && diagnosis && <Stethoscope role="img" aria-label={diagnosis} />}
          {!card.open && figure}
          {altered && <span data-altered>{altered.label}</span>}
        </div>
      )}
      <Dots card={card} ports={inlets} type="target" />
      <Dots card={card} ports={outlets} type="source" />
    </div>
  );
});
