/** Stands in for Python on an exported page: it answers a view's requests from what the page holds. */

import type { AnyModel } from "@anywidget/types";
import type { Action, Answer, Arguments } from "../editor/connection";
import type { Box, Card, Drawing, Match, Outcome, Page, Parts } from "../protocol";
import { Arrangement, type Folds } from "./arrangement";

type Answers = { [Name in Action]?: (args: Arguments<Name>) => Answer<Name> };
type Request = { id: string; action: Action; arguments: never };

const MOST_MATCHES = 50;

const selecting = (select: string[]): Outcome => ({ select, message: null });
const byEpoch = <Reading extends unknown[]>(readings: Reading[]) =>
  Object.fromEntries(readings.map((reading) => [`at ${reading[0]}`, reading]));
const named = ({ open, unfolded, scope }: Folds) =>
  JSON.stringify([[...open].sort(), [...unfolded].sort(), scope]);

/** The parts of the state that the page's panels read. The others are for editing. */
function stateOf({ first, families, problems, run }: Page) {
  return {
    ...first,
    insides: {},
    palette: families,
    problems,
    file: { state: "saved", name: "", notice: "", remedies: [] },
    inside: { altered: [], tick: 0 },
    training: { ...run, phase: run ? "finished" : "idle", diagnoses: [], tick: 0 },
    trainCurve: byEpoch(run?.train ?? []),
    testCurve: byEpoch(run?.test ?? []),
  } as unknown as Parts;
}

function matches(cards: Card[], query: string): Match[] {
  const wanted = query.trim().toLowerCase();
  const has = (text: string) => text.toLowerCase().includes(wanted);
  const ranked = cards.flatMap(({ id, address, type, rows, open }) => {
    const parameter = open ? undefined : rows.find(([name]) => has(name))?.[0];
    const ways = [address.toLowerCase() === wanted, has(address), has(type), parameter];
    const rank = ways.findIndex(Boolean);
    return rank < 0 ? [] : { id, address, detail: (rank === 3 && parameter) || type, rank };
  });
  return ranked.sort((a, b) => a.rank - b.rank).slice(0, MOST_MATCHES);
}

/** A model for a Connection, as if a kernel were behind it. */
export function modelOf(page: Page) {
  const arrangement = new Arrangement(page);
  const cards = page.nodes.map(({ card }) => card);
  const opened = Object.values(page.first.cards).filter(({ open }) => open);
  const folds: Folds = {
    open: new Set(opened.map(({ id }) => id)),
    unfolded: new Set(),
    scope: null,
  };
  const atFirst = named(folds);
  let [shown, serial] = [page.first, 0];
  let receive: (message: object, buffers: DataView[]) => void;

  /** Draw the folds as they are now. The `steady` node stays where it is on the screen. */
  const redraw = (steady = "") => {
    const picture = named(folds) === atFirst ? page.first : arrangement.draw(folds);
    const [before, after] = [shown.boxes[steady], picture.boxes[steady]];
    const dx = before && after ? before[0] + before[2] / 2 - after[0] - after[2] / 2 : 0;
    const dy = before && after ? before[1] - after[1] : 0;
    const boxes = Object.entries(picture.boxes).map(([id, [x, y, ...size]]): [string, Box] => [
      id,
      [x + dx, y + dy, ...size],
    ]);
    const { outline } = page.first;
    const inside = arrangement.path(folds.scope);
    const crumbs = inside.map((id) => ({ id, name: arrangement.nodes.get(id)?.card.name ?? "" }));
    const trail = [...outline.trail, ...crumbs];
    shown = {
      ...picture,
      boxes: Object.fromEntries(boxes),
      outline: { ...outline, picture: `0 ${folds.scope ?? ""}`, trail },
    } satisfies Drawing;
    receive({ type: "patch", serial: ++serial, values: shown, tables: {} }, []);
  };

  const answers: Answers = {
    state: () => ({ serial, state: { ...stateOf(page), ...shown } }),
    inspect: ({ node }) => page.details[node] as Answer<"inspect">,
    tree: () => page.tree,
    summary: () => page.summary,
    find: ({ query }) => matches(cards, query),
    fold: ({ nodes, open }) => {
      for (const id of nodes) folds.open[open ? "add" : "delete"](id);
      redraw(nodes[0]);
      return null;
    },
    fold_repeat: ({ members: [first = ""], folded }) => {
      folds.unfolded[folded ? "delete" : "add"](first);
      redraw(first);
      return selecting([first]);
    },
    enter: ({ node }) => {
      const left = folds.scope ?? "";
      folds.scope = node;
      redraw();
      return selecting(shown.cards[left] ? [left] : []);
    },
    reveal: ({ node }) => {
      if (!arrangement.nodes.has(node)) return selecting([]);
      const path = arrangement.path(node);
      if (!path.slice(0, -1).includes(folds.scope ?? "")) folds.scope = null;
      for (const id of path) {
        if (id !== node) folds.open.add(id);
        if (arrangement.leaderOf(id) !== id) folds.unfolded.add(arrangement.leaderOf(id));
      }
      redraw();
      return selecting([node]);
    },
  };

  return {
    on(event: string, listener: typeof receive) {
      if (event === "msg:custom") receive = listener;
    },
    off() {},
    send({ id, action, arguments: args }: Request) {
      queueMicrotask(() => {
        const answer = answers[action];
        const reply = answer
          ? { result: answer(args) }
          : { error: "This page is only for reading." };
        receive({ type: "reply", id, ...reply }, []);
      });
    },
  } as unknown as AnyModel;
}
