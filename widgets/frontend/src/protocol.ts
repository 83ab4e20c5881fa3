/** Written by `python -m scripts.make_protocol` from `cellcraft_widgets/protocol`. Do not edit. */

export type Alteration = "mute" | "bypass" | "head" | "channel";

export type AlteredPart = {
  nodes: Array<string>;
  kind: Alteration;
  number: number;
  label: string;
};

export type Attended = {
  layers: Array<Array<HeadView>>;
  layer: number;
  head: number;
  picture: string;
  row: Array<number>;
};

export type BarsFigure = {
  title: string;
  when?: string;
  kind: "bars";
  items: Array<[string, number, string]>;
  coloured: boolean;
};

export type Box = [number, number, number, number];

export type Card = {
  id: string;
  kind: CardKind;
  parent: string | null;
  name: string;
  address: string;
  type: string;
  caption: string;
  family: string;
  contents: Array<string>;
  rows: Array<[string, string]>;
  inputs: Array<string>;
  optional: Array<number>;
  outputs: Array<string>;
  repeat: Repeat | null;
  problem: Complaint | null;
  open: boolean;
  composite: boolean;
  frozen: boolean;
  shares: string | null;
};

export type CardKind = "block" | "sequential" | "list" | "input" | "output" | "layer" | "function" | "parameter" | "constant" | "reuse" | "note";

export type Chance = {
  name: string;
  share: number;
  before: number | null;
};

export type Choices = {
  code: Array<string>;
  exports: Array<ExportChoice>;
};

export type CodeCell = {
  text: string;
  weights: string | null;
};

export type Colours = {
  nodes: Record<string, [number, string]>;
  ends: [string, string];
  profile: Array<[string, string]>;
};

export type Complaint = {
  severity: Severity;
  message: string;
};

export type ContinuationFigure = {
  title: string;
  when?: string;
  kind: "continuation";
  given: string;
  added: string;
};

export type Crumb = {
  id: string | null;
  name: string;
};

export type Curve = {
  id: number;
  readings: Array<Reading>;
};

export type DataSheet = {
  fields: Array<Field>;
  summary: string;
  fault: string;
  notice: string;
  problems: Array<ListedProblem>;
  canFit?: boolean;
  template?: string;
  figures: Array<Figure>;
};

export type Details = {
  id: string;
  help: string;
  fields: Array<Field>;
  facts: Array<[string, string]>;
  composite: boolean;
};

export type DeviceChoice = {
  name: string;
  available: boolean;
  detail: string;
};

export type Downloaded = {
  names: Array<string>;
  message: string;
};

export type Drawing = {
  cards: Record<string, Card>;
  boxes: Record<string, Box>;
  wires: Record<string, DrawnWire>;
  outline: Outline;
};

export type DrawnWire = {
  source: string;
  output: number;
  target: string;
  port: number;
  shape: string;
};

export type Entry = {
  key: string;
  name: string;
  aliases: Array<string>;
  family: string;
  colour: number | null;
  help: string;
  hint: string;
};

export type ExportChoice = {
  label: string;
  suffix: string;
  detail: string;
  opsets: Array<number>;
};

export type ExportComparison = {
  score: string;
  rows: Array<ExportMeasure>;
  note: string;
};

export type ExportMeasure = {
  precision: string;
  size: string;
  score: string;
};

export type Field = {
  name: string;
  label: string;
  help: string;
  control: "text" | "number" | "flag" | "choice";
  options: Array<string>;
  text: string;
  origin: Origin;
  common: boolean;
  resettable: boolean;
  argument: string | null;
};

export type Figure = PictureFigure | GalleryFigure | PassagesFigure | ContinuationFigure | TableFigure | BarsFigure | NumbersFigure | HistogramFigure | MatrixFigure;

export type FileRemedy = {
  label: string;
  choice: Resolution;
};

export type FileState = "saved" | "saving" | "unsaved" | "conflict" | "failed";

export type FileStatus = {
  state: FileState;
  name: string;
  notice: string;
  remedies: Array<FileRemedy>;
};

export type FormEntry = {
  name: string;
  text: string;
  options: Array<string>;
  isLong: boolean;
};

export type GalleryFigure = {
  title: string;
  when?: string;
  kind: "gallery";
  items: Array<[string, string, number | null]>;
  large?: boolean;
};

export type HeadView = {
  picture: string;
  node: string | null;
  address: string;
  number: number;
  isMuted: boolean;
};

export type HistogramFigure = {
  title: string;
  when?: string;
  kind: "histogram";
  counts: Array<number>;
  ends: [string, string];
};

export type Inlet = {
  node: string;
  port: number;
};

export type InsideStatus = {
  altered: Array<AlteredPart>;
  tick: number;
};

export type LayerGuess = {
  name: string;
  address: string;
  guess: string;
  share: number;
};

export type LayerInside = {
  type: string;
  picture: string;
  composites: Array<string>;
};

export type LayerMap = {
  address: string;
  caption: string;
  points: Array<[number, number, string, number]>;
  groups: Array<string>;
  samples: Array<number>;
  when: string;
};

export type ListedProblem = {
  node: string | null;
  severity: Severity;
  message: string;
  fixes: Array<string>;
  searching: boolean;
};

export type ListingText = {
  text: string;
  lines: Record<string, Array<number>>;
};

export type MapMethod = "pca" | "t-sne";

export type MapSource = "data" | "text" | "table";

export type Match = {
  id: string;
  address: string;
  detail: string;
};

export type MatrixFigure = {
  title: string;
  when?: string;
  kind: "matrix";
  classes: Array<string>;
  counts: Array<Array<number>>;
};

export type Measure = "activations" | "gradients" | "time" | "memory" | "parameters";

export type NumbersFigure = {
  title: string;
  when?: string;
  kind: "numbers";
  rows: Array<Array<string>>;
  caption: string;
};

export type Origin = "set" | "default" | "follows" | "argument";

export type Outcome = {
  select: Array<string> | null;
  message: string | null;
};

export type Outlet = {
  node: string;
  output: number;
};

export type Outline = {
  revision: number;
  picture: string;
  trail: Array<Crumb>;
  ordered: boolean;
  parameters: number;
  empty: boolean;
  imported: boolean;
  canUndo: boolean;
  canRedo: boolean;
};

export type Page = {
  first: Drawing;
  nodes: Array<PageNode>;
  wires: Array<DrawnWire>;
  notes: Array<PageNote>;
  details: Record<string, Details>;
  families: Array<Entry>;
  problems: Array<ListedProblem>;
  tree: ListingText;
  summary: SummaryTable;
  run: PageRun | null;
};

export type PageNode = {
  card: Card;
  box: Box;
  closed: [Card, Box] | null;
};

export type PageNote = {
  card: Card;
  box: Box;
  inside: string | null;
};

export type PageRun = {
  message: string;
  epochs: number;
  train: Array<Reading>;
  test: Array<Reading>;
  events: Array<[number, string]>;
  outOfDate: boolean;
  chartsAccuracy: boolean;
  scores: Array<[string, string, string, boolean]>;
  trivialAnswer: string;
};

export type Parts = {
  cards: Record<string, Card>;
  boxes: Record<string, Box>;
  wires: Record<string, DrawnWire>;
  insides: Record<string, Drawing>;
  trainCurve: Record<string, Reading>;
  testCurve: Record<string, Reading>;
  outline: Outline;
  problems: Array<ListedProblem>;
  palette: Array<Entry>;
  templates: Array<Entry>;
  choices: Choices;
  file: FileStatus;
  training: TrainingStatus;
  inside: InsideStatus;
  written: Written | null;
  device: string;
  sweep: SweepStatus;
  compilation: [number, number] | null;
  opening: [string, number | null] | null;
};

export type PassStep = {
  node: string | null;
  title: string;
  count: number;
  figures: Array<Figure>;
};

export type PassagesFigure = {
  title: string;
  when?: string;
  kind: "passages";
  items: Array<[string, string, number]>;
};

export type Phase = "idle" | "preparing" | "running" | "paused" | "finished" | "stopped" | "refused";

export type PictureFigure = {
  title: string;
  when?: string;
  kind: "picture" | "drawing";
  source: string;
  caption: string;
};

export type PinnedDiagnosis = {
  nodes: Array<string>;
  message: string;
  remedy: string;
  fixes: Array<string>;
};

export type Point = [number, number];

export type PreviewColumn = {
  name: string;
  cells: Array<string>;
  role: string;
  kind: string;
};

export type Reading = [number, number | null, number | null];

export type Repeat = {
  members: Array<string>;
  folded: boolean;
};

export type Resolution = "mine" | "theirs" | "retry" | "source" | "confirm" | "cancel" | "dismiss";

export type RunComparison = {
  curves: Array<Curve>;
  figures: Array<Figure>;
};

export type RunList = {
  rows: Array<RunRow>;
  folder: string;
  unreadable: Array<string>;
};

export type RunRow = {
  id: number;
  name: string;
  data: string;
  state: string;
  detail: string;
  remarks: string;
  parameters: number;
  seconds: number;
  accuracy: number | null;
  score: number | null;
  scoreText: string;
  loss: number | null;
  isBest: boolean;
  canGoOn: boolean;
};

export type Severity = "error" | "warning";

export type Snapshot = {
  serial: number;
  state: Parts;
};

export type Spot = {
  after?: string | null;
  wire?: string | null;
  into?: string | null;
  index?: number | null;
  at?: Point | null;
  from?: Outlet | null;
  to?: Inlet | null;
};

export type SummaryRow = {
  node: string | null;
  cells: Array<string>;
};

export type SummaryTable = {
  columns: Array<string>;
  rows: Array<SummaryRow>;
};

export type SweepField = {
  key: string;
  label: string;
  text: string;
  example: string;
};

export type SweepFields = {
  fields: Array<SweepField>;
};

export type SweepStatus = {
  running: boolean;
  message: string;
  arrived: number;
};

export type TableFigure = {
  title: string;
  when?: string;
  kind: "table";
  columns: Array<string>;
  rows: Array<Array<string>>;
};

export type TablePreview = {
  columns: Array<PreviewColumn>;
  roles: Array<string>;
};

export type Tables = {
  cards: Record<string, Card>;
  boxes: Record<string, Box>;
  wires: Record<string, DrawnWire>;
  insides: Record<string, Drawing>;
  trainCurve: Record<string, Reading>;
  testCurve: Record<string, Reading>;
};

export type TextReading = {
  tokens: Array<string>;
  position: number;
  predicts: string;
  surprises: Array<[number, string]>;
  summary: string;
  chances: Array<Chance>;
  layers: Array<LayerGuess>;
  attention: Attended | null;
  when: string;
};

export type TrainingPlan = {
  fields: Array<Field>;
  code: string;
};

export type TrainingStatus = {
  phase: Phase;
  message: string;
  fraction: number;
  epochs: number;
  chartsAccuracy: boolean;
  scores: Array<[string, string, string, boolean]>;
  trivialAnswer: string;
  tick: number;
  problems: Array<ListedProblem>;
  diagnoses: Array<PinnedDiagnosis>;
  events: Array<[number, string]>;
  outOfDate: boolean;
  interrupted: number | null;
};

export type TriedSample = {
  figures: Array<Figure>;
  count: number;
  noun: string;
  takesPictures: boolean;
};

export type WhatIfOffer = {
  address: string;
  heads: number;
  channels: number;
};

export type WhatIfScore = {
  name: string;
  before: string;
  after: string;
  basis: string;
};

export type WritingOffer = {
  writes: boolean;
  chats: boolean;
};

export type Written = {
  prompt: string;
  text: string;
  isChat: boolean;
  isRunning: boolean;
  status: string;
  remarks: Array<string>;
  fault: string;
  when: string;
  isOutOfDate: boolean;
};

/** Each action's arguments, and its answer. */
export type Actions = {
  adapt: [{ nodes: Array<string>; rank: string; }, Outcome];
  add: [{ entry: string; spot: Spot; values: Array<string>; }, Outcome];
  as_layers: [Record<string, never>, Outcome];
  as_operators: [Record<string, never>, Outcome];
  assign: [{ node: string; name: string; text: string | null; }, null];
  bundle: [Record<string, never>, Downloaded];
  call_again: [{ node: string; }, Outcome];
  check: [{ node: string; name: string; text: string; }, null];
  choose_role: [{ column: string; role: string; }, Outcome];
  code: [{ target: string; }, ListingText];
  code_cell: [{ target: string; }, CodeCell];
  colours: [{ measure: Measure; }, Colours | null];
  compare_export: [{ label: string; opset: number | null; precision: "float32" | "float16" | "int8"; }, ExportComparison];
  compare_runs: [{ ids: Array<number>; }, RunComparison];
  connect: [{ source: string; output: number; target: string; port: number | null; }, null];
  copy: [{ nodes: Array<string>; weights?: boolean; }, string];
  cure: [{ label: string; }, Outcome];
  cut_before: [{ node: string; }, Outcome];
  data: [Record<string, never>, DataSheet];
  devices: [Record<string, never>, Array<DeviceChoice>];
  download: [{ label: string; name: string; opset?: number | null; precision?: "float32" | "float16" | "int8"; }, Downloaded];
  duplicate: [{ nodes: Array<string>; weights?: boolean; }, Outcome];
  end_what_if: [{ index: number | null; }, null];
  enter: [{ node: string | null; }, Outcome];
  export: [{ label: string; name: string; replace: boolean; opset?: number | null; precision?: "float32" | "float16" | "int8"; }, Outcome];
  export_obstacles: [Record<string, never>, Record<string, string>];
  expose: [{ node: string; name: string; argument?: string | null; }, null];
  find: [{ query: string; like: string | null; }, Array<Match>];
  fit_network: [Record<string, never>, Outcome];
  fix: [{ message: string; label: string; }, null];
  fold: [{ nodes: Array<string>; open: boolean; }, null];
  fold_repeat: [{ members: Array<string>; folded: boolean; }, Outcome];
  freeze: [{ nodes: Array<string>; frozen: boolean; }, null];
  group: [{ nodes: Array<string>; kind: "block" | "sequential" | "list"; name: string; }, Outcome];
  inspect: [{ node: string; }, Details];
  layer_map: [{ node: string | null; source: MapSource; method: MapMethod; text: string; }, LayerMap | null];
  live_samples: [Record<string, never>, Array<Figure> | null];
  look_at: [{ node: string; sample: number | null; }, Array<Figure> | null];
  look_inside: [{ node: string; path: Array<string>; }, LayerInside];
  merge_adapters: [Record<string, never>, Outcome];
  move: [{ nodes: Array<string>; spot: Spot; }, Outcome];
  note: [{ text: string; at: Point; }, Outcome];
  nudge: [{ node: string; by: -1 | 1; }, null];
  open: [{ names: Array<string>; }, Outcome];
  open_pretrained: [{ name: string; }, Outcome];
  pass_step: [{ position: number; sample: number | null; }, PassStep | null];
  paste: [{ text: string; spot: Spot; }, Outcome];
  pause: [Record<string, never>, null];
  place: [{ points: Record<string, Point>; }, null];
  read_text: [{ text: string; position: number | null; layer: number; head: number; }, TextReading | null];
  receive: [{ name: string; offset: number; }, null];
  redo: [Record<string, never>, null];
  reload_data: [Record<string, never>, null];
  remove: [{ nodes: Array<string>; wires: Array<string>; }, Outcome];
  remove_run: [{ id: number; }, null];
  rename: [{ node: string; name: string; }, Outcome];
  repeat: [{ node: string; count: string; }, Outcome];
  reset_weights: [Record<string, never>, Outcome];
  resolve: [{ choice: Resolution; }, Outcome | null];
  restore_run: [{ id: number; }, Outcome];
  results: [Record<string, never>, Array<Figure> | null];
  resume_run: [{ id: number; }, Outcome];
  reveal: [{ node: string; }, Outcome];
  runs: [Record<string, never>, RunList];
  sample_form: [{ sample: number | null; }, Array<FormEntry>];
  save_as: [{ name: string; }, Outcome];
  share: [{ node: string; other: string | null; }, null];
  start_sweep: [{ trials: number; }, null];
  state: [Record<string, never>, Snapshot];
  step: [Record<string, never>, null];
  stop: [Record<string, never>, null];
  stop_sweep: [Record<string, never>, null];
  stop_writing: [Record<string, never>, null];
  summary: [Record<string, never>, SummaryTable];
  swap: [{ nodes: Array<string>; entry: string; values: Array<string>; everywhere: boolean; }, Outcome];
  sweep_fields: [{ node: string; }, SweepFields];
  table_preview: [Record<string, never>, TablePreview];
  takes_text: [Record<string, never>, boolean];
  template: [{ key: string; }, Outcome];
  tidy: [Record<string, never>, null];
  to_block: [{ node: string; }, Outcome];
  train: [Record<string, never>, null];
  training_plan: [Record<string, never>, TrainingPlan];
  tree: [Record<string, never>, ListingText];
  try_sample: [{ sample: number | null; }, TriedSample | null];
  type_sample: [{ texts: Array<string>; }, Outcome];
  undo: [Record<string, never>, null];
  unexpose: [{ node: string; name: string; }, null];
  ungroup: [{ node: string; }, Outcome];
  upload_picture: [Record<string, never>, Outcome];
  use_device: [{ name: string; }, null];
  use_template: [Record<string, never>, Outcome];
  vary: [{ key: string; text: string; }, null];
  what_if: [{ node: string; kind: Alteration; number: number; }, null];
  what_if_offer: [{ node: string; }, WhatIfOffer];
  what_if_score: [Record<string, never>, WhatIfScore | null];
  write: [{ prompt: string; tokens: number; temperature: number; top_k: number | null; seed: number | null; chat: boolean; }, null];
  writing_offer: [Record<string, never>, WritingOffer];
};
