import { useViewportStore } from "@xyflow/react";
import { type PointerEvent, useEffect, useMemo, useRef } from "react";
import { useEditor, useView } from "../editor/editor";
import { familyColour } from "./families";
import { bounds } from "./geometry";

const [WIDTH, MARGIN] = [40, 4];
/** What the rail's buttons take of its height. */
const BUTTONS = 190;

/** Painted on a canvas, because xyflow's own is given only the nodes that are near the screen. */
export function Minimap() {
  const editor = useEditor();
  const cards = useView((view) => view.shared.cards);
  const boxes = useView((view) => view.shared.boxes);
  const palette = useView((view) => view.shared.palette);
  const { transform, width, height } = useViewportStore();
  const room = Math.max(2 * WIDTH, Math.round(height - BUTTONS));
  const canvas = useRef<HTMLCanvasElement>(null);

  // Networks are tall and thin, so each direction has its own scale.
  const map = useMemo(() => {
    const [x, y, across, down] = bounds(Object.values(boxes));
    const scaleX = Math.min(0.08, (WIDTH - 2 * MARGIN) / across);
    const scaleY = Math.min(0.2, (room - 2 * MARGIN) / down);
    const left = x + across / 2 - WIDTH / 2 / scaleX;
    return { scaleX, scaleY, left, top: y - MARGIN / scaleY };
  }, [boxes, room]);

  useEffect(() => {
    const context = canvas.current?.getContext("2d");
    if (!context) return;
    const colours = new Map<string, string>();
    context.reset();
    context.scale(2 * map.scaleX, 2 * map.scaleY);
    context.translate(-map.left, -map.top);
    for (const { id, family, open, problem } of Object.values(cards)) {
      if (!colours.has(family)) colours.set(family, familyColour(palette, family));
      context.globalAlpha = open ? 0.15 : 0.8;
      context.fillStyle = problem?.severity === "error" ? "#e5484d" : (colours.get(family) ?? "");
      context.fillRect(...(boxes[id] ?? [0, 0, 0, 0]));
    }
  }, [cards, boxes, palette, map]);

  const pan = (event: PointerEvent) => {
    if (event.buttons !== 1) return;
    event.currentTarget.setPointerCapture(event.pointerId);
    const { x, y } = event.currentTarget.getBoundingClientRect();
    editor.camera.centre([
      map.left + (event.clientX - x) / map.scaleX,
      map.top + (event.clientY - y) / map.scaleY,
    ]);
  };
  const [x, y, zoom] = transform;
  const sight = {
    left: (-x / zoom - map.left) * map.scaleX,
    top: (-y / zoom - map.top) * map.scaleY,
    width: (width / zoom) * map.scaleX,
    height: (height / zoom) * map.scaleY,
  };
  return (
    <div
      className="cc-minimap"
      role="img"
      aria-label="Minimap"
      style={{ width: WIDTH, height: room }}
      onPointerDown={pan}
      onPointerMove={pan}
    >
      <canvas ref={canvas} width={2 * WIDTH} height={2 * room} />
      <div style={sight} />
    </div>
  );
}
