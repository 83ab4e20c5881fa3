import { BaseEdge, type EdgeProps } from "@xyflow/react";
import { memo } from "react";
import { useView } from "../editor/editor";
import type { Point } from "../protocol";
import type { FlowEdge } from "./elements";
import { pathThrough, pieces, type Route } from "./routing";

/** Beside the longest upright piece. A wire that passes nodes is labelled along its length. */
function labelTransform({ points, crowded }: Route) {
  const drop = ([from, to]: [Point, Point]) => Math.abs(to[1] - from[1]);
  const [from, to] = pieces(points).reduce((a, b) => (drop(b) > drop(a) ? b : a));
  const middle = (from[1] + to[1]) / 2;
  if (points.length === 6 && drop([from, to]) > 90) {
    const outward = from[0] < (points[0] as Point)[0] ? -9 : 9;
    return {
      transform: `translate(${from[0] + outward} ${middle}) rotate(90)`,
      textAnchor: "middle" as const,
    };
  }
  const onRight = crowded && from === points[0];
  // The wires of a fork share their first piece, so their labels must fall exactly together.
  const turnsLater = from === points[0] && points.length > 2;
  const y = turnsLater ? from[1] + 15 : Math.min(middle - 1, from[1] + 15);
  return {
    transform: `translate(${from[0] + (onRight ? 9 : -9)} ${y})`,
    textAnchor: onRight ? ("start" as const) : ("end" as const),
  };
}

export const WireEdge = memo(({ id, data }: EdgeProps<FlowEdge>) => {
  const receiving = useView((view) => view.dropSpot?.wire === id);
  if (!data) return null;
  const { points } = data.route;
  const [x, y] = points.at(-1) as Point;
  return (
    <g
      className="cc-wire"
      data-receiving={receiving || undefined}
      data-idle={!data.shape || undefined}
    >
      <BaseEdge path={pathThrough(points)} interactionWidth={18} />
      <path className="cc-arrow" d={`M${x - 4},${y - 10}h8l-4,7z`} />
      <text {...labelTransform(data.route)}>{data.shape}</text>
    </g>
  );
});
