import type { ReactFlowInstance } from "@xyflow/react";
import type { Editor } from "../editor/editor";
import type { Box, Point } from "../protocol";
import { bounds, overlaps } from "./geometry";

export const MIN_ZOOM = 0.1;
const READABLE_ZOOM = 0.9;
/** The least at which a network is first shown, if that shows all of it, or all its width. */
const LEGIBLE_ZOOM = 0.7;
const MARGIN = 24;
const NOTE_ROOM = [204, 90] as const;

type Flow = Pick<
  ReactFlowInstance,
  "getViewport" | "setViewport" | "screenToFlowPosition" | "zoomIn" | "zoomOut"
>;

/** Which part of the picture a view shows. It never involves Python. */
export class Camera {
  flow: Flow | null = null;
  private width = 0;

  constructor(private editor: Editor) {}

  private get frame() {
    return (
      this.editor.element.querySelector(".cc-canvas")?.getBoundingClientRect() ?? new DOMRect()
    );
  }

  pointAt({ clientX, clientY }: { clientX: number; clientY: number }): Point {
    const point = this.flow?.screenToFlowPosition({ x: clientX, y: clientY });
    return [point?.x ?? 0, point?.y ?? 0];
  }

  /** Where a new note's top centre goes: near the top left corner, and left of any node there. */
  get corner(): Point {
    const frame = this.frame;
    let [x, y] = this.pointAt({ clientX: frame.x + 120, clientY: frame.y + 2 * MARGIN });
    const { boxes, cards } = this.editor.shared;
    const [width, height] = NOTE_ROOM;
    const inTheWay = ([, box]: [string, Box]) => overlaps(box, [x - width / 2, y, width, height]);
    for (;;) {
      const [id, box] = Object.entries(boxes).find(inTheWay) ?? [];
      if (!id || !box) return [x, y];
      if (cards[id]?.kind === "note") y = box[1] + box[3] + MARGIN / 2;
      else x = box[0] - width / 2 - 1;
    }
  }

  /** Show everything. */
  fit() {
    this.showFromTop((whole) => Math.max(MIN_ZOOM, whole));
  }

  /** Show everything if it can be read so, and otherwise its top. */
  fitReadably() {
    this.showFromTop((whole, across) =>
      whole >= LEGIBLE_ZOOM ? whole : Math.max(LEGIBLE_ZOOM, Math.min(READABLE_ZOOM, across)),
    );
  }

  /** `choose` is given the zooms at which all of the picture, and all its width, would fit. */
  private showFromTop(choose: (whole: number, across: number) => number) {
    const boxes = Object.values(this.editor.shared.boxes);
    const [, y, width, height] = bounds(boxes);
    const frame = this.frame;
    const across = (frame.width - 2 * MARGIN) / width;
    const zoom = Math.min(
      1,
      choose(Math.min(across, (frame.height - 2 * MARGIN) / height), across),
    );
    // Of a picture that is too wide, the beginning is what must be in sight.
    const firstRow = boxes.filter((box) => box[1] === y);
    const fits = (part: Box[]) => bounds(part)[2] * zoom <= frame.width;
    const [left, , span] = bounds([boxes, firstRow].find(fits) ?? firstRow.slice(0, 1));
    this.width = Math.round(frame.width);
    const x = frame.width / 2 - (left + span / 2) * zoom;
    this.flow?.setViewport({ x, y: MARGIN - y * zoom, zoom });
  }

  /** When a panel opens or the window changes, what was in the middle stays there. */
  keepCentred(width: number) {
    const viewport = this.flow?.getViewport();
    if (viewport && this.width && width) {
      this.flow?.setViewport({ ...viewport, x: viewport.x + (width - this.width) / 2 });
    }
    this.width = width || this.width;
  }

  centre([x, y]: Point, zoom = this.flow?.getViewport().zoom ?? 1) {
    const { width, height } = this.frame;
    this.flow?.setViewport({ x: width / 2 - x * zoom, y: height / 2 - y * zoom, zoom });
  }

  /** Undoing, collapsing or an edit from Python can take away all that was in sight. */
  keepInSight() {
    if (!this.flow) return;
    const { x, y, zoom } = this.flow.getViewport();
    const { width, height } = this.frame;
    const sight: Box = [-x / zoom, -y / zoom, width / zoom, height / zoom];
    const boxes = Object.values(this.editor.shared.boxes);
    if (width > 0 && !boxes.some((box) => overlaps(box, sight))) this.fitReadably();
  }

  /** Come close enough to read the nodes, about the middle of the view. */
  approach() {
    if (!this.flow) return;
    const { x, y, zoom } = this.flow.getViewport();
    if (zoom >= READABLE_ZOOM) return;
    const { width, height } = this.frame;
    this.centre([(width / 2 - x) / zoom, (height / 2 - y) / zoom], READABLE_ZOOM);
  }

  /** Pan by as little as brings the node into sight. */
  reveal(id: string) {
    const box: Box | undefined = this.editor.shared.boxes[id];
    if (!box || !this.flow) return;
    const { x, y, zoom } = this.flow.getViewport();
    const shift = (start: number, length: number, room: number, margin: number) =>
      Math.max(MARGIN - start, Math.min(0, room - margin - start - length));
    const { width, height } = this.frame;
    // A node with no room for its margins gets equal ones.
    const [left, across] = [x + box[0] * zoom, box[2] * zoom];
    const fits = across + 2 * MARGIN <= width;
    this.flow.setViewport({
      x: x + (fits ? shift(left, across, width, MARGIN) : (width - across) / 2 - left),
      y: y + shift(y + box[1] * zoom, box[3] * zoom, height, 3 * MARGIN),
      zoom,
    });
  }
}
