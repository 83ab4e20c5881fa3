import { type ReactNode, useEffect, useRef, useState } from "react";
import { useEditor } from "../editor/editor";
import { goTo } from "../editor/navigation";

const LINE_HEIGHT = 20;
const WINDOW = 90;

type Props = {
  label: string;
  /** For each line, the node that a click on it selects. */
  owners: (string | null | undefined)[];
  highlighted: number[];
  heading?: ReactNode;
  children(line: number): ReactNode;
};

/** Lines that belong to nodes. Only those near the screen are drawn. */
export function Lines({ label, owners, highlighted, heading, children }: Props) {
  const editor = useEditor();
  const scroller = useRef<HTMLElement>(null);
  const clicked = useRef(false);
  const [start, setStart] = useState(0);
  const marked = new Set(highlighted);
  const first = highlighted[0];

  useEffect(() => {
    if (first !== undefined && !clicked.current)
      scroller.current?.scrollTo({ top: (first - 2) * LINE_HEIGHT });
    clicked.current = false;
  }, [first]);

  return (
    <section
      ref={scroller}
      className="cc-lines cc-scroll"
      aria-label={label}
      onScroll={({ currentTarget }) =>
        setStart(Math.max(0, Math.floor(currentTarget.scrollTop / LINE_HEIGHT) - 15))
      }
    >
      {heading}
      <div style={{ height: owners.length * LINE_HEIGHT, paddingTop: start * LINE_HEIGHT }}>
        {owners.slice(start, start + WINDOW).map((owner, offset) => {
          const line = start + offset;
          const select = () => {
            clicked.current = !marked.has(line);
            if (owner) goTo(editor, owner);
          };
          return (
            <div
              key={line}
              className="cc-line"
              data-owned={Boolean(owner)}
              data-marked={marked.has(line)}
              onPointerUp={select}
            >
              {children(line)}
            </div>
          );
        })}
      </div>
    </section>
  );
}
