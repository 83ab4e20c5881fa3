/** Everything that passes between a view and Python. `cellcraft_widgets/protocol.py` is its twin. */

/** Left, top, width and height, in the canvas's coordinates. */
export type Box = [x: number, y: number, width: number, height: number];
export type Point = [x: number, y: number];
export type Severity = "error" | "warning";
export type ContainerKind = "block" | "sequential" | "list";

export type Card = {
  id: string;
  kind:
    | ContainerKind
    | "input"
    | "output"
    | "layer"
    | "function"
    | "parameter"
    | "constant"
    | "reuse"
    | "note";
  parent: string | null;
  name: string;
  address: string;
  type: string;
  caption: string;
  family: string;
  /** Lines under the title, each with a left and a right part: a parameter and its shape. */
  rows: [string, string][];
  inputs: string[];
  outputs: string[];
  problem: { severity: Severity; message: string } | null;
  open: boolean;
  frozen: boolean;
  shares: string | null;
};

export type Wire = { source: string; output: number; target: string; port: number; shape: string };
export type Problem = { node: string | null; severity: Severity; message: string; fixes: string[] };
export type Entry = {
  key: string;
  name: string;
  family: string;
  /** Which of the family colours it has. Null is the neutral one. */
  colour: number | null;
  help: string;
  /** The attributes that values typed after its name go to. */
  hint: string;
};

export type Field = {
  name: string;
  label: string;
  help: string;
  control: "text" | "number" | "flag" | "choice";
  options: string[];
  text: string;
  origin: "set" | "default" | "follows" | "argument";
  common: boolean;
  resettable: boolean;
  /** Whether it is the same in every instance of a block, and could be an argument instead. */
  exposable: boolean;
};

export type Details = { id: string; help: string; fields: Field[]; facts: [string, string][] };
export type Listing = { text: string; lines: Record<string, number[]> };
export type Summary = { columns: string[]; rows: { node: string | null; cells: string[] }[] };
export type Match = { id: string; address: string; detail: string };
export type Reading = [epoch: number, loss: number | null, accuracy: number | null];

export type Training = {
  phase: "idle" | "preparing" | "running" | "stopping" | "finished" | "stopped" | "refused";
  message: string;
  fraction: number;
  epochs: number;
  problems: Problem[];
};

/** The parts of the state that change entry by entry. */
export type Tables = {
  cards: Record<string, Card>;
  boxes: Record<string, Box>;
  wires: Record<string, Wire>;
  trainCurve: Record<string, Reading>;
  testCurve: Record<string, Reading>;
};

/** The parts that are replaced whole. */
export type Values = {
  outline: {
    revision: number;
    /** Changes when the whole picture is another one, so that the view fits it afresh. */
    picture: string;
    trail: { id: string | null; name: string }[];
    /** Whether what is shown is the inside of a container that orders its members. */
    ordered: boolean;
    parameters: number;
    empty: boolean;
    canUndo: boolean;
    canRedo: boolean;
  };
  problems: Problem[];
  palette: Entry[];
  templates: Entry[];
  choices: { code: string[]; exports: { label: string; suffix: string }[] };
  file: {
    state: "saved" | "saving" | "unsaved" | "conflict" | "failed";
    name: string;
    notice: string;
    remedies: { label: string; choice: string }[];
  };
  settings: Field[];
  training: Training;
  device: string;
  compilation: [done: number, total: number] | null;
};

export type Shared = Tables & Values;

/** Where a node goes. With nothing said, it goes at the end of what is shown. */
export type Spot = {
  after?: string;
  wire?: string;
  into?: string | null;
  index?: number;
  /** The top centre of the node, which then stays there. */
  at?: Point;
  from?: { node: string; output: number };
  to?: { node: string; port: number };
};

export type Outcome = { select?: string[]; message?: string };
type Nothing = Record<string, never>;

/** Requests that change something, by their arguments. Each answers with an Outcome. */
export type Edits = {
  add: { entry: string; spot: Spot; values: string[] };
  move: { nodes: string[]; spot: Spot };
  nudge: { node: string; by: number };
  place: { points: Record<string, Point> };
  remove: { nodes: string[]; wires: string[] };
  connect: { source: string; output: number; target: string; port: number | null };
  assign: { node: string; name: string; text: string | null };
  expose: { node: string; name: string };
  call_again: { node: string };
  rename: { node: string; name: string };
  group: { nodes: string[]; kind: ContainerKind; name: string };
  ungroup: { node: string };
  repeat: { node: string; count: string };
  freeze: { nodes: string[]; frozen: boolean };
  share: { node: string; other: string | null };
  paste: { text: string; spot: Spot };
  duplicate: { nodes: string[] };
  note: { text: string; at: Point };
  fix: { message: string; label: string };
  template: { key: string };
  tidy: Nothing;
  undo: Nothing;
  redo: Nothing;
  fold: { nodes: string[]; open: boolean };
  enter: { node: string | null };
  reveal: { node: string };
  train: Nothing;
  stop: Nothing;
  use_device: { name: string };
  reset_weights: Nothing;
  save_as: { name: string };
  resolve: { choice: string };
  receive: { name: string; offset: number };
  open: { names: string[] };
  export: { label: string; name: string; replace: boolean };
};

/** Requests that only ask, by their arguments and their answer. */
export type Questions = {
  state: [Nothing, { serial: number; state: Shared }];
  inspect: [{ node: string }, Details];
  check: [{ node: string; name: string; text: string }, null];
  copy: [{ nodes: string[] }, string];
  find: [{ query: string; like: string | null }, Match[]];
  devices: [Nothing, { name: string; available: boolean; detail: string }[]];
  tree: [Nothing, Listing];
  code: [{ target: string }, Listing];
  summary: [Nothing, Summary];
  download: [{ label: string; name: string }, { names: string[]; message: string }];
};

export type Patch = {
  type: "patch";
  serial: number;
  values: Partial<Values>;
  /** Null removes an entry. */
  tables: { [Name in keyof Tables]?: Record<string, Tables[Name][string] | null> };
};
export type Reply = { type: "reply"; id: string; result?: unknown; error?: string };
