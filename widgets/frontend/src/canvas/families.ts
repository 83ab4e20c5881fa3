import type { CSSProperties } from "react";
import type { Entry } from "../protocol";

/** Okabe and Ito's colours, which people with any common colour blindness can tell apart. */
const COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#c9b800"];
const NEUTRAL = "#8a8f98";

export function familyColour(palette: Entry[], family: string) {
  const colour = palette.find((entry) => entry.family === family)?.colour;
  return colour == null ? NEUTRAL : (COLOURS[colour % COLOURS.length] as string);
}

export function tinted(palette: Entry[], family: string) {
  return { "--cc-family": familyColour(palette, family) } as CSSProperties;
}

/** A band for each of the layers inside a collapsed container, from top to bottom. */
export function striped(palette: Entry[], families: string[]): CSSProperties {
  const at = (index: number) => `${(100 * index) / families.length}%`;
  const bands = families.map(
    (family, index) => `${familyColour(palette, family)} ${at(index)} ${at(index + 1)}`,
  );
  return bands.length ? ({ "--cc-stripes": `linear-gradient(${bands})` } as CSSProperties) : {};
}
