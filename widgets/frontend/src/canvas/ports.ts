/** Where a node's dots sit: in the order in which their wires arrive, so that those do not cross. */

/** The distance of each dot on one side from the left edge, and the ports that have wires. */
export type Ports = { offsets: number[]; wired: number[] };

const SPACING = 28;
const INSET = 16;

/**
 * `wishes` gives, for each port that has a wire, where that comes down, from the node's left edge.
 * The wire nearest to the axis keeps it, so that a chain is straight. Ports without wires go right.
 */
export function spread(width: number, wishes: (number | undefined)[]): number[] {
  const axis = width / 2;
  if (wishes.length === 1) return [axis];
  const wish = (port: number) => wishes[port] ?? 1e9;
  const order = wishes.map((_, port) => port).sort((a, b) => wish(a) - wish(b));
  const wired = wishes.filter((each) => each !== undefined).length;
  const straight = order.findIndex((port) => Math.abs(wish(port) - axis) < 1);
  const middle = wired < 2 ? 0 : straight >= 0 ? straight : (wired - 1) / 2;
  const reach = Math.max(middle, order.length - 1 - middle);
  const step = Math.min(SPACING, (axis - INSET) / reach);
  return wishes.map((_, port) => axis + (order.indexOf(port) - middle) * step);
}

/** Whether the wired dots are drawn in another order than the ports', and so need numbers. */
export function isShuffled({ offsets, wired }: Ports) {
  const drawn = wired.map((port) => offsets[port] ?? 0);
  return drawn.some((offset, index) => offset < (drawn[index - 1] ?? -Infinity));
}
