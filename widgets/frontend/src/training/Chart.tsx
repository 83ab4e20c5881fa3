import { useEffect, useRef } from "react";
import uPlot from "uplot";
import { watchTheme } from "../editor/host";
import type { Reading } from "../protocol";
import { decimal, percent, tick } from "./numerals";

/** `colour` counts into COLOURS. */
export type Line = { name: string; readings: Reading[]; colour: number; noisy?: boolean };
type Props = { title: "Loss" | "Accuracy"; lines: Line[]; epochs: number; marks?: number[] };

/** Told apart with any colour vision, on a light page and a dark one. */
const COLOURS = "#2f8be6 #e8890c #12a076 #cc6aa3 #56b4e9 #d9563b #8a6fd1 #a39a16 #a07d5a #7f8b96";
export const colourOf = (index: number) => COLOURS.split(" ")[index % 10];
const percentTick = (share: number) => percent(share).replace(".0", "");

/** The epochs that the axis shows: the planned ones, halved while the lines fill under half. */
function span(planned: number, lines: Line[]) {
  const done = Math.max(...lines.map(({ readings }) => readings.at(-1)?.[0] ?? 0));
  return done > 0 && done < planned
    ? planned / 2 ** Math.floor(Math.log2(planned / done))
    : planned;
}

/** The last figure. That of a few batches says little, so a noisy line gives its last twentieth. */
function latest({ readings, noisy }: Line, column: 1 | 2) {
  const last = readings.slice(noisy ? -Math.ceil(readings.length / 20) : -1);
  const values = last.flatMap((reading) => reading[column] ?? []);
  return values.length ? values.reduce((sum, value) => sum + value) / values.length : null;
}

/** A single reading would not show without a dot. */
const isOnePoint = (chart: uPlot, series: number) =>
  [...(chart.data[series] ?? [])].filter((value) => value != null).length === 1;

/** One figure over the epochs. `marks` are the epochs at which something was changed. */
export function Chart({ title, lines, epochs: planned, marks = [] }: Props) {
  const epochs = span(planned, lines);
  const [column, format] = title === "Loss" ? ([1, decimal] as const) : ([2, percent] as const);
  const colours = lines.map(({ colour }) => colour).join();
  const marked = useRef(marks);
  marked.current = marks;
  const holder = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(null);

  useEffect(() => {
    const element = holder.current;
    if (!element) return;
    // A canvas cannot use CSS variables, so each colour is read from an element that does.
    const colour = (property: "color" | "borderTopColor") => () =>
      getComputedStyle(element)[property];
    const axis = {
      stroke: colour("color"),
      font: "11px system-ui, sans-serif",
      grid: { stroke: colour("borderTopColor"), width: 1 },
      ticks: { show: false },
    };
    const chart = new uPlot(
      {
        width: 0,
        height: 0,
        padding: [8, 10, 0, 0],
        legend: { show: false },
        cursor: { show: false },
        scales: {
          x: { time: false, range: [0, epochs] },
          y: {
            range: (_, least, most) => [
              Math.min(least || 0, 0),
              column === 2 ? 1 : 1.05 * (most || 1),
            ],
          },
        },
        axes: [
          { ...axis, size: 22, gap: 3, space: 60 },
          {
            ...axis,
            size: 46,
            gap: 3,
            space: 24,
            values: (_, ticks) => ticks.map(column === 2 ? percentTick : tick),
          },
        ],
        series: [
          {},
          ...colours.split(",").map((index) => ({
            stroke: colourOf(Number(index)),
            width: 1.5,
            spanGaps: true,
            points: { size: 5, fill: colourOf(Number(index)), show: isOnePoint },
          })),
        ],
        hooks: {
          draw: [
            (chart) => {
              chart.ctx.fillStyle = axis.stroke();
              for (const epoch of marked.current)
                chart.ctx.fillRect(
                  chart.valToPos(epoch, "x", true),
                  chart.bbox.top,
                  1,
                  chart.bbox.height,
                );
            },
          ],
        },
      },
      [[], ...colours.split(",").map(() => [])],
      element,
    );
    plot.current = chart;
    const resizing = new ResizeObserver(() =>
      chart.setSize({ width: element.clientWidth, height: element.clientHeight }),
    );
    resizing.observe(element);
    const theming = watchTheme(element, () => chart.redraw(false, true));
    return () => {
      theming.disconnect();
      resizing.disconnect();
      chart.destroy();
    };
  }, [epochs, column, colours]);

  useEffect(() => {
    const series = lines.map(
      ({ readings }): uPlot.AlignedData => [
        readings.map(([epoch]) => epoch),
        readings.map((reading) => reading[column]),
      ],
    );
    plot.current?.setData(uPlot.join(series));
  });

  return (
    <figure className="cc-chart" aria-label={title}>
      <figcaption>
        <b title="By epoch">{title}</b>
        {lines.map((line) => {
          const [{ name, colour }, value] = [line, latest(line, column)];
          return (
            <span key={name}>
              <i className="cc-swatch" style={{ background: colourOf(colour) }} />
              {name} {value == null ? "–" : format(value)}
            </span>
          );
        })}
      </figcaption>
      <div ref={holder} />
    </figure>
  );
}
