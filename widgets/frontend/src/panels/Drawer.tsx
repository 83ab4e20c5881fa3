import { ChevronDown } from "lucide-react";
import { type ComponentType, type PointerEvent, useState } from "react";
import { isTraining } from "../commands/conditions";
import { type Editor, useEditor, useView } from "../editor/editor";
import type { View } from "../editor/store";
import { InsideTab } from "../inside/InsideTab";
import { Curves } from "../page/Curves";
import { Data } from "../training/Data";
import { Runs } from "../training/Runs";
import { Training } from "../training/Training";
import { Contained } from "./Contained";
import { Code, Summary, Tree } from "./Listings";
import { Problems } from "./Problems";

function ProblemCount() {
  const problems = useView((view) => view.shared.problems);
  const severity = problems.some(({ severity }) => severity === "error") ? "error" : "warning";
  return (
    problems.length > 0 && (
      <i className="cc-count" data-severity={severity}>
        {problems.length}
      </i>
    )
  );
}

/** It stands still, since a browser that animates takes processor time from the training. */
function Activity() {
  return useView(isTraining) && <i className="cc-activity" />;
}

type Tabs = Record<string, { Panel: ComponentType; Badge?: ComponentType; tall?: true }>;

/** A new tab is one more line here. */
const TABS: Tabs = {
  Problems: { Panel: Problems, Badge: ProblemCount },
  Tree: { Panel: Tree },
  Code: { Panel: Code },
  Summary: { Panel: Summary },
  Data: { Panel: Data, tall: true },
  Training: { Panel: Training, Badge: Activity, tall: true },
  Inside: { Panel: InsideTab, tall: true },
  Runs: { Panel: Runs, tall: true },
};

/** An exported page has those that need no kernel, and that have something to show. */
export function tabsOf({ isPage, shared }: View): Tabs {
  if (!isPage) return TABS;
  return {
    ...(shared.problems.length > 0 && { Problems: { Panel: Problems, Badge: ProblemCount } }),
    Tree: { Panel: Tree },
    Summary: { Panel: Summary },
    ...(shared.training.phase !== "idle" && { Training: { Panel: Curves, tall: true } }),
  };
}

export function toggleTab(editor: Editor, name: string) {
  editor.set({ tab: editor.view.tab === name ? null : name });
}

export function Drawer() {
  const editor = useEditor();
  const tab = useView((view) => view.tab);
  const tabs = tabsOf(editor.view);
  const [dragged, setHeight] = useState<number | null>(null);
  const isRoomy = useView((view) => view.isRoomy);
  const usual = tabs[tab ?? ""]?.tall ? "clamp(200px, 28vh, 290px)" : 190;
  const height = dragged ?? (isRoomy ? "clamp(260px, 100vh - 480px, 400px)" : usual);
  const Panel = tabs[tab ?? ""]?.Panel;

  const resize = (event: PointerEvent) => {
    if (event.buttons !== 1) return;
    event.currentTarget.setPointerCapture(event.pointerId);
    const { bottom, height: room } = editor.element.getBoundingClientRect();
    setHeight(Math.max(80, Math.min(room - 200, bottom - event.clientY - 32)));
  };
  return (
    <footer className="cc-drawer">
      {Panel && <div className="cc-grip" onPointerDown={resize} onPointerMove={resize} />}
      <div className="cc-tabs">
        <div role="tablist">
          {Object.entries(tabs).map(([name, { Badge }], index) => (
            <button
              type="button"
              role="tab"
              key={name}
              aria-selected={name === tab}
              title={`Alt+${index + 1}`}
              onClick={() => toggleTab(editor, name)}
            >
              {name} {Badge && <Badge />}
            </button>
          ))}
        </div>
        {Panel && (
          <button
            type="button"
            className="cc-icon"
            aria-label="Close the tab"
            onClick={() => editor.set({ tab: null })}
          >
            <ChevronDown />
          </button>
        )}
      </div>
      {Panel && (
        <div className="cc-tab" role="tabpanel" aria-label={tab ?? ""} style={{ height }}>
          <Contained key={tab} what="This tab">
            <Panel />
          </Contained>
        </div>
      )}
    </footer>
  );
}
