import {
  Background,
  ConnectionLineType,
  ReactFlow,
  useConnection,
  useReactFlow,
  useViewportStore,
  ViewportPortal,
} from "@xyflow/react";
import { useEffect, useMemo, useRef } from "react";
import { useShallow } from "zustand/shallow";
import { useEditor, useView } from "../editor/editor";
import type { Box } from "../protocol";
import { CardNode } from "./CardNode";
import { MIN_ZOOM } from "./camera";
import { membersOf } from "./dropping";
import { elementsIn, type FlowEdge, type FlowNode } from "./elements";
import { gestures } from "./gestures";
import { routeWires } from "./routing";
import { Welcome } from "./Welcome";
import { WireEdge } from "./WireEdge";

const NODE_TYPES = { card: CardNode };
const EDGE_TYPES = { wire: WireEdge };
const MULTI_SELECTION_KEYS = ["Shift", "Control", "Meta"];
const TILE = 400;
/** Up to this many, all are drawn, so that a screen reader finds the whole network. */
const ALWAYS_DRAWN = 80;
const EVERYWHERE: Box = [-1e9, -1e9, 2e9, 2e9];

/** The tiles that the screen touches and one more around, so that most panning changes nothing. */
function useSight(nodeCount: number): Box {
  return useViewportStore(
    useShallow(({ transform: [x, y, zoom], width, height }): Box => {
      if (nodeCount <= ALWAYS_DRAWN) return EVERYWHERE;
      const start = (offset: number) => (Math.floor(-offset / zoom / TILE) - 1) * TILE;
      const length = (size: number) => (Math.ceil(size / zoom / TILE) + 3) * TILE;
      return [start(x), start(y), length(width), length(height)];
    }),
  );
}

/** The line between two members of a container, where what is being dragged would go. */
function InsertionMark() {
  const { shared } = useEditor();
  const spot = useView((view) => view.dropSpot);
  const dragged = useView((view) => view.dragged);
  if (spot?.index == null) return null;
  const members = membersOf(shared, spot.into ?? null).filter(({ id }) => !dragged[id]);
  const [above, below] = [spot.index - 1, spot.index].map(
    (at) => shared.boxes[members[at]?.id ?? ""],
  );
  const [left, y, width, height] = above ?? below ?? [0, 0, 0, 0];
  const top = above ? y + height + 7 : y - 9;
  return <div className="cc-insertion" style={{ left, top, width }} />;
}

export function Canvas() {
  const editor = useEditor();
  const { cards, settled, wires, picture, empty, dragged, selection, selectedWires, fullScreen } =
    useView(
      useShallow(({ shared, dragged, selection, selectedWires, fullScreen }) => ({
        cards: shared.cards,
        settled: shared.boxes,
        wires: shared.wires,
        picture: shared.outline.picture,
        empty: shared.outline.empty,
        dragged,
        selection,
        selectedWires,
        fullScreen,
      })),
    );
  const { isPage } = editor.view;
  const ownsWheel = fullScreen || (isPage && window.parent === window);
  const isWiring = useConnection((connection) => connection.inProgress);
  const flow = useReactFlow();
  editor.camera.flow = flow;

  const sight = useSight(useMemo(() => Object.keys(cards).length, [cards]));
  const scene = useMemo(() => {
    const boxes = Object.keys(dragged).length ? { ...settled, ...dragged } : settled;
    return { cards, boxes, wires, ...routeWires(cards, boxes, wires, sight) };
  }, [cards, settled, wires, dragged, sight]);
  const { nodes, edges } = useMemo(
    () => elementsIn(sight, scene, new Set([...selection, ...selectedWires])),
    [sight, scene, selection, selectedWires],
  );
  const routes = useRef(scene.routes);
  routes.current = scene.routes;
  const handlers = useMemo(() => gestures(editor, () => routes.current), [editor]);

  const width = useViewportStore((viewport) => viewport.width);
  const height = useViewportStore((viewport) => viewport.height);
  const isReady = flow.viewportInitialized && width > 0;
  // biome-ignore lint/correctness/useExhaustiveDependencies: another picture is fitted afresh
  useEffect(() => {
    if (isReady) editor.camera.fitReadably();
  }, [editor, isReady, picture]);
  // First, or a change of both width and height would move the selection into sight twice over.
  useEffect(() => editor.camera.keepCentred(width), [editor, width]);
  // biome-ignore lint/correctness/useExhaustiveDependencies: an opening tab must not hide the selection
  useEffect(() => editor.camera.reveal(editor.view.selection[0] ?? ""), [editor, height]);
  // biome-ignore lint/correctness/useExhaustiveDependencies: only new boxes can leave the view empty
  useEffect(() => {
    if (isReady) editor.camera.keepInSight();
  }, [editor, settled]);

  return (
    <div
      className="cc-canvas"
      data-wiring={isWiring || undefined}
      role="application"
      aria-label={`Canvas. ${isPage ? "Press" : "Type to add a node, or press"} ? for all keys.`}
      // biome-ignore lint/a11y/noNoninteractiveTabindex: the canvas takes keys
      tabIndex={0}
      // Nodes come and go, so the focus stays on the canvas itself.
      onPointerDownCapture={() => editor.focus()}
      {...handlers.surface}
    >
      <ReactFlow<FlowNode, FlowEdge>
        {...handlers.flow}
        nodes={nodes}
        edges={edges}
        nodeTypes={NODE_TYPES}
        edgeTypes={EDGE_TYPES}
        zIndexMode="manual"
        minZoom={MIN_ZOOM}
        connectionLineType={ConnectionLineType.SmoothStep}
        connectOnClick={false}
        nodesDraggable={!isPage}
        nodesConnectable={!isPage}
        nodeDragThreshold={4}
        nodesFocusable={false}
        edgesFocusable={false}
        disableKeyboardA11y
        multiSelectionKeyCode={MULTI_SELECTION_KEYS}
        // xyflow listens for these on the whole page, even while another cell has the focus.
        deleteKeyCode={null}
        panActivationKeyCode={null}
        // The plain wheel belongs to the notebook, unless the designer fills the screen.
        zoomOnScroll={false}
        zoomOnDoubleClick={false}
        panOnScroll={ownsWheel}
        preventScrolling={ownsWheel}
        attributionPosition="bottom-right"
      >
        <Background gap={20} />
        <ViewportPortal>
          <InsertionMark />
        </ViewportPortal>
      </ReactFlow>
      {empty && <Welcome />}
      <p className="cc-spoken" aria-live="polite">
        {selection.length > 1 ? `${selection.length} nodes` : cards[selection[0] ?? ""]?.address}
      </p>
    </div>
  );
}
