import { useEffect, useRef } from "react";
import uPlot from "uplot";
import { useView } from "../editor/editor";
import { watchTheme } from "../editor/host";
import type { Reading } from "../protocol";

type Props = { title: string; column: 1 | 2; format(value: number): string };

function series(curve: Record<string, Reading>, column: 1 | 2): uPlot.AlignedData {
  const readings = Object.values(curve);
  return [readings.map(([epoch]) => epoch), readings.map((reading) => reading[column])];
}

/** One figure over the epochs: a line for the training images, and dots for the test images. */
export function Chart({ title, column, format }: Props) {
  const train = useView((view) => view.shared.trainCurve);
  const test = useView((view) => view.shared.testCurve);
  const epochs = useView((view) => view.shared.training.epochs);
  const holder = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(null);

  useEffect(() => {
    const element = holder.current;
    if (!element) return;
    // A canvas cannot use CSS variables, so each colour is read from an element that does.
    const colour = (property: "color" | "borderTopColor" | "caretColor" | "outlineColor") => () =>
      getComputedStyle(element)[property];
    const axis = {
      stroke: colour("color"),
      font: "11px system-ui, sans-serif",
      grid: { stroke: colour("borderTopColor"), width: 1 },
      ticks: { show: false },
    };
    const [accent, second] = [colour("caretColor"), colour("outlineColor")];
    const chart = new uPlot(
      {
        width: 0,
        height: 0,
        padding: [8, 10, 0, 0],
        legend: { show: false },
        cursor: { show: false },
        scales: {
          x: { time: false, range: [0, epochs] },
          y: { range: (_, __, most) => [0, column === 2 ? 1 : 1.05 * (most || 1)] },
        },
        axes: [
          { ...axis, size: 22, gap: 3, space: 60 },
          { ...axis, size: 42, gap: 3, space: 24, values: (_, ticks) => ticks.map(format) },
        ],
        series: [
          {},
          { stroke: accent, width: 1.5, spanGaps: true, points: { show: false } },
          {
            stroke: second,
            width: 1.5,
            spanGaps: true,
            points: { show: true, size: 6, fill: second },
          },
        ],
      },
      [[], [], []],
      element,
    );
    plot.current = chart;
    const resizing = new ResizeObserver(() =>
      chart.setSize({ width: element.clientWidth, height: element.clientHeight }),
    );
    resizing.observe(element);
    const theming = watchTheme(() => chart.redraw(false, true));
    return () => {
      theming.disconnect();
      resizing.disconnect();
      chart.destroy();
    };
  }, [epochs, column, format]);

  // biome-ignore lint/correctness/useExhaustiveDependencies: other epochs mean a new, empty plot
  useEffect(() => {
    plot.current?.setData(uPlot.join([series(train, column), series(test, column)]));
  }, [train, test, column, epochs]);

  const latest = (curve: Record<string, Reading>) => {
    const value = Object.values(curve).at(-1)?.[column];
    return value == null ? "–" : format(value);
  };
  return (
    <figure className="cc-chart" aria-label={title}>
      <figcaption>
        <b>{title}</b>
        <span className="cc-quiet cc-optional">by epoch</span>
        <span className="cc-train">train {latest(train)}</span>
        <span className="cc-test">test {latest(test)}</span>
      </figcaption>
      <div ref={holder} />
    </figure>
  );
}
