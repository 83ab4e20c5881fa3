import { Handle, type NodeProps, Position } from "@xyflow/react";
import { ChevronDown, ChevronRight, Link2, Snowflake, Stethoscope } from "lucide-react";
import { type CSSProperties, memo } from "react";
import { useEditor, useView } from "../editor/editor";
import type { Card } from "../protocol";
import type { FlowNode } from "./elements";
import { tinted } from "./families";
import { isContainer, portOffset } from "./geometry";

function Ports({ card, width, type }: { card: Card; width: number; type: "source" | "target" }) {
  const names = type === "source" ? card.outputs : card.inputs;
  return names.map((name, index) => (
    <Handle
      // biome-ignore lint/suspicious/noArrayIndexKey: a port is known by its index
      key={index}
      id={String(index)}
      type={type}
      position={type === "source" ? Position.Bottom : Position.Top}
      style={{ left: portOffset(width, index, names.length) }}
      title={`${type === "source" ? "Output" : "Input"} ${name}`}
    />
  ));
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

export const CardNode = memo(({ data: card, width = 0 }: NodeProps<FlowNode>) => {
  const palette = useView((view) => view.shared.palette);
  const receiving = useView((view) => view.dropSpot?.into === card.id);
  const share = useView((view) => (card.open ? undefined : view.colours?.nodes[card.id]?.[0]));
  const figure = useView((view) => view.colours?.nodes[card.id]?.[1]);
  const diagnosis = useView(
    (view) => view.shared.training.diagnoses.find(({ nodes }) => nodes.includes(card.id))?.message,
  );
  if (card.kind === "note") return <div className="cc-note">{card.caption}</div>;
  const isTerminal = card.kind === "input" || card.kind === "output";
  return (
    <div
      className="cc-card"
      style={{ ...tinted(palette, card.family), "--cc-share": share } as CSSProperties}
      data-coloured={share !== undefined || undefined}
      data-shape={card.open ? "frame" : isContainer(card) ? "stack" : isTerminal ? "pill" : "tile"}
      data-problem={card.problem?.severity}
      data-receiving={receiving || undefined}
    >
      <div className="cc-title" title={`${card.address} · ${card.type} ${card.caption}`}>
        {isContainer(card) && <Fold card={card} />}
        <b>{card.name}</b>
        <span>{isTerminal ? card.caption : `${card.type} ${card.caption}`}</span>
        {card.frozen && <Snowflake role="img" aria-label="Frozen" />}
        {card.shares && <Link2 role="img" aria-label={`Shares the weights of ${card.shares}`} />}
      </div>
      {card.rows.map(([left, right]) => (
        <div className="cc-row" key={left} title={left}>
          <span>{left}</span>
          <span>{right}</span>
        </div>
      ))}
      {card.problem && !card.open && (
        <div className="cc-complaint" title={card.problem.message}>
          {card.problem.message}
        </div>
      )}
      {!card.open && (figure || diagnosis) && (
        <div className="cc-reading" title={diagnosis}>
          {diagnosis && <Stethoscope role="img" aria-label={diagnosis} />}
          {figure}
        </div>
      )}
      <Ports card={card} width={width} type="target" />
      <Ports card={card} width={width} type="source" />
    </div>
  );
});
