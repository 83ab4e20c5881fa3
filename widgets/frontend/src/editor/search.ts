import type { Entry } from "../protocol";

const plain = (name: string) => name.toLowerCase().replace(/[\s_-]/g, "");

/** The entries that match, best first: by name or alias, by initials, then by family or help. */
export function searchEntries(entries: Entry[], query: string) {
  const wanted = plain(query);
  if (!wanted) return entries;
  const rank = ({ name, aliases, family, help }: Entry) =>
    [
      plain(name) === wanted,
      plain(name).startsWith(wanted),
      aliases.some((alias) => plain(alias).startsWith(wanted)),
      plain(name).includes(wanted),
      name.replace(/[a-z]/g, "").toLowerCase().startsWith(wanted),
      `${family} ${help}`.toLowerCase().includes(query.trim().toLowerCase()),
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
