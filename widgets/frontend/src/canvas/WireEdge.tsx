import { BaseEdge, type EdgeProps } from "@xyflow/react";
import { memo } from "react";
import { useView } from "../editor/editor";
import type { Point } from "../protocol";
import type { FlowEdge } from "./elements";
import { pathThrough } from "./routing";

export const WireEdge = memo(({ id, data }: EdgeProps<FlowEdge>) => {
  const receiving = useView((view) => view.dropSpot?.wire === id);
  if (!data) return null;
  const { points, label } = data.route;
  const [x, y] = points.at(-1) as Point;
  return (
    <g
      className="cc-wire"
      data-receiving={receiving || undefined}
      data-idle={!data.shape || undefined}
    >
      <BaseEdge path={pathThrough(points)} interactionWidth={18} />
      <path className="cc-arrow" d={`M${x - 4},${y - 10}h8l-4,7z`} />
      <text
        transform={`translate(${label.centre}) rotate(${label.upright ? 90 : 0})`}
        data-hidden={label.hidden || undefined}
      >
        {data.shape}
      </text>
    </g>
  );
});
