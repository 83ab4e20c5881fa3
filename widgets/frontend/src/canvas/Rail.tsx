import { useView } from "../editor/editor";
import { CommandButton } from "../panels/CommandButton";
import { ColourBy } from "../training/Colouring";
import { Minimap } from "./Minimap";

/** The minimap, the colours and the zoom have a strip of their own, so that they cover no node. */
export function Rail() {
  const empty = useView((view) => view.shared.outline.empty);
  const isPage = useView((view) => view.isPage);
  return (
    <div className="cc-rail">
      {!empty && <Minimap />}
      {!empty && !isPage && <ColourBy />}
      <CommandButton id="zoomIn" />
      <CommandButton id="zoomOut" />
      <CommandButton id="fit" />
    </div>
  );
}
