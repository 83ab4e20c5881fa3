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
  /** What it is called elsewhere. */
  aliases: string[];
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
  phase: "idle" | "preparing" | "running" | "paused" | "finished" | "stopped" | "refused";
  message: string;
  fraction: number;
  epochs: number;
  /** Grows whenever the weights may have changed, so that views ask again. */
  tick: number;
  problems: Problem[];
  /** `nodes` is the node that it is pinned to, and then the containers around it. */
  diagnoses: { nodes: string[]; message: string; remedy: string }[];
  events: [epoch: number, text: string][];
};

/** `when` dates a figure that the training has since left behind. */
export type Figure = { title: string; when?: string } & (
  | { kind: "picture"; source: string; caption: string }
  | { kind: "gallery"; items: [source: string, caption: string, sample: number | null][] }
  | { kind: "table"; columns: string[]; rows: string[][] }
  | { kind: "bars"; items: [name: string, length: number, text: string][]; coloured: boolean }
  | { kind: "numbers"; rows: string[][]; caption: string }
  | { kind: "histogram"; counts: number[]; ends: [string, string] }
  | { kind: "matrix"; classes: string[]; counts: number[][] }
);
export type SweepField = { key: string; label: string; text: string; example: string };
export type Measure = "activations" | "gradients" | "time" | "memory" | "parameters";
export type Colours = {
  nodes: Record<string, [share: number, text: string]>;
  ends: [string, string];
  /** The innermost nodes in their order, unless they are too many for a bar each. */
  profile: [id: string, address: string][];
};
export type DataSheet = {
  fields: Field[];
  summary: string;
  fault: string;
  problems: Problem[];
  figures: Figure[];
};
export type PassStep = { node: string | null; title: string; count: number; figures: Figure[] };
export type RunRow = Record<"name" | "data" | "state" | "detail" | "remarks", string> &
  Record<"id" | "parameters" | "seconds", number> &
  Record<"accuracy" | "loss", number | null>;
export type Comparison = { curves: { id: number; readings: Reading[] }[]; figures: Figure[] };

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
  training: Training;
  device: string;
  sweep: { running: boolean; message: string; arrived: number };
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
  cut_before: { node: string };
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
  as_operators: Nothing;
  undo: Nothing;
  redo: Nothing;
  fold: { nodes: string[]; open: boolean };
  enter: { node: string | null };
  reveal: { node: string };
  train: Nothing;
  step: Nothing;
  pause: Nothing;
  stop: Nothing;
  reload_data: Nothing;
  fit_network: Nothing;
  upload_picture: Nothing;
  restore_run: { id: number };
  remove_run: { id: number };
  vary: { key: string; text: string };
  start_sweep: { trials: number };
  stop_sweep: Nothing;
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
  export_obstacles: [Nothing, Record<string, string>];
  tree: [Nothing, Listing];
  code: [{ target: string }, Listing];
  summary: [Nothing, Summary];
  data: [Nothing, DataSheet];
  training_plan: [Nothing, { fields: Field[]; code: string }];
  results: [Nothing, Figure[]];
  colours: [{ measure: Measure }, Colours];
  try_sample: [
    { sample: number | null },
    { figures: Figure[]; count: number; takesPictures: boolean },
  ];
  look_at: [{ node: string; sample: number | null }, Figure[]];
  pass_step: [{ position: number; sample: number | null }, PassStep];
  runs: [Nothing, { rows: RunRow[]; folder: string; unreadable: string[] }];
  sweep_fields: [{ node: string }, { fields: SweepField[] }];
  compare_runs: [{ ids: number[] }, Comparison];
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
