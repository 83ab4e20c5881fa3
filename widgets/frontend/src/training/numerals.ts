// Numbers as people read them, by the rules of the kernel's numerals.py.

/** Three significant digits, and all of a whole part. */
export function decimal(value: number) {
  const rounded = Number(value.toPrecision(3));
  const size = Math.abs(rounded);
  if (size >= 1e12 || (size > 0 && size < 1e-4)) return rounded.toExponential().replace("+", "");
  return size >= 100 ? Math.round(value).toLocaleString("en") : String(rounded);
}

/** A share to a tenth of a percent, with halves rounded up. */
export const percent = (share: number) =>
  `${(Math.round(Number((1000 * share).toFixed(6))) / 10).toFixed(1)}%`;

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** For an axis, which has little room: 250K. */
export const tick = (value: number) =>
  Math.abs(value) >= 1e4 && Math.abs(value) < 1e12 ? compact.format(value) : decimal(value);
