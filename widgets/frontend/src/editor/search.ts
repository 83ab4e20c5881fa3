import type { Entry } from "../protocol";

/** The entries that match, best first: by name, then by initials, then by family or help. */
export function searchEntries(entries: Entry[], query: string) {
  const wanted = query.trim().toLowerCase();
  if (!wanted) return entries;
  const rank = ({ name, family, help }: Entry) =>
    [
      name.toLowerCase() === wanted,
      name.toLowerCase().startsWith(wanted),
      name.toLowerCase().includes(wanted),
      name.replace(/[a-z]/g, "").toLowerCase().startsWith(wanted),
      `${family} ${help}`.toLowerCase().includes(wanted),
    ].indexOf(true);
  return entries
    .map((entry) => ({ entry, rank: rank(entry) }))
    .filter(({ rank }) => rank >= 0)
    .sort((a, b) => a.rank - b.rank)
    .map(({ entry }) => entry);
}

/** "conv 16 (3, 5) stride=2" is a name to look for, then values for its attributes. */
export function splitValues(query: string): [name: string, values: string[]] {
  const words = query.match(/(?:\([^)]*\)|\S)+/g) ?? [];
  const first = words.findIndex((word, index) => index > 0 && /^[-\d.(]|=/.test(word));
  return first < 0 ? [query, []] : [words.slice(0, first).join(" "), words.slice(first)];
}
