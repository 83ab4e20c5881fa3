import { ChartScatter, Image, PenLine, Type } from "lucide-react";
import { useEffect } from "react";
import { useAnswer, useEditor, useView } from "../editor/editor";
import { CommandButton } from "../panels/CommandButton";
import { Inside } from "../training/Inside";
import { LayerMap } from "./LayerMap";
import { TextView } from "./TextView";
import { WriteView } from "./WriteView";

const VIEWS = {
  Text: { Panel: TextView, Icon: Type },
  Write: { Panel: WriteView, Icon: PenLine },
  Sample: { Panel: Inside, Icon: Image },
  Map: { Panel: LayerMap, Icon: ChartScatter },
};
export type InsideView = keyof typeof VIEWS;

export function InsideTab() {
  const editor = useEditor();
  const takesText = useAnswer("takes_text", {}).answer;
  const chosen = useView((view) => view.insideView);
  const phase = useView((view) => view.shared.training.phase);
  const writes = useAnswer("writing_offer", {}, phase).answer?.writes;
  const suits = { Text: takesText, Write: takesText && writes, Sample: true, Map: true };
  const names = (Object.keys(VIEWS) as InsideView[]).filter((name) => suits[name]);
  const shown = chosen && names.includes(chosen) ? chosen : (names[0] as InsideView);
  // The drawer is as tall as the view needs.
  useEffect(() => {
    if (takesText !== undefined) editor.set({ isRoomy: shown !== "Sample" });
    return () => editor.set({ isRoomy: false });
  }, [editor, shown, takesText]);
  if (takesText === undefined) return null;
  const { Panel } = VIEWS[shown];
  return (
    <div className="cc-inside">
      <nav aria-label="Views">
        {names.map((name) => {
          const { Icon } = VIEWS[name];
          return (
            <button
              type="button"
              key={name}
              aria-pressed={name === shown}
              onClick={() => editor.set({ insideView: name })}
            >
              <Icon /> {name}
            </button>
          );
        })}
        <CommandButton id="whatIf" labelled />
      </nav>
      <Panel takesText={takesText} />
    </div>
  );
}
