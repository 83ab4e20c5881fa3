import { useState } from "react";
import { useAnswer, useEditor } from "../editor/editor";
import type { Card } from "../protocol";
import { Popover } from "./Popover";

/** A picture of what a composite layer does, from which it can be made a block. */
export function LayerInside({ card }: { card: Card }) {
  const editor = useEditor();
  const [path, setPath] = useState<string[]>([]);
  const { answer, error } = useAnswer("look_inside", { node: card.id, path });
  const title = `Inside ${[card.address, ...path].join(".")}`;
  const button = (label: string, onClick: () => void, className = "cc-button") => (
    <button type="button" key={label} className={className} onClick={onClick}>
      {label}
    </button>
  );
  const toBlock = () => {
    editor.dismiss();
    editor.send("to_block", { node: card.id });
  };
  return (
    <Popover label={title} className="cc-layer-inside">
      <h4>
        {title} <span className="cc-quiet">{answer?.type}</span>
      </h4>
      {answer ? (
        <div className="cc-scroll" key={answer.picture}>
          <img alt={title} src={`data:image/svg+xml,${encodeURIComponent(answer.picture)}`} />
        </div>
      ) : (
        <p className={error ? "cc-refusal" : "cc-quiet"}>{error ?? "Looking…"}</p>
      )}
      <footer>
        {path.length > 0 && button("Back", () => setPath(path.slice(0, -1)))}
        {answer?.composites.map((inner) =>
          button(`Look inside ${inner}`, () => setPath([...path, inner])),
        )}
        {button("Close", () => editor.dismiss())}
        {answer && button(`Turn ${card.address} into a block`, toBlock, "cc-button cc-primary")}
      </footer>
    </Popover>
  );
}
