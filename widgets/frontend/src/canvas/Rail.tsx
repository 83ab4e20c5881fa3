import { useView } from "../editor/editor";
import { CommandButton } from "../panels/CommandButton";
import { Minimap } from "./Minimap";

/** The minimap and the zoom buttons have a strip of their own, so that they cover no node. */
export function Rail() {
  const empty = useView((view) => view.shared.outline.empty);
  return (
    <div className="cc-rail">
      {!empty && <Minimap />}
      <CommandButton id="zoomIn" />
      <CommandButton id="zoomOut" />
      <CommandButton id="fit" />
    </div>
  );
}
