// What the Python side writes into the page. `Interned` numbers index `strings`; -1 is unknown.

type Id = number;
type Interned = number;
/** A place in `rows`. */
type Row = number;
/** See `Phrase` and `Mention` in query/document.py. */
type Phrase = (Interned | [text: Interned, kind: Choice["kind"] | "stage" | "code", key: number])[];
type Kind = "op" | "weight" | "in" | "out";

interface Index {
  name: string;
  version: string;
  hasSource: boolean;
  first: number;
  newestRun: number[];
  /** The ways to read a query, the most exact first. */
  readings: string[];
  run: RunSheet;
  sizes: Record<Kind, [width: number, height: number]>;
  /** A report may hold only some of a recording's compiles, so a number is no place here. */
  compiles: Heading[];
}

interface Heading {
  number: number;
  status: string;
  title: string | null;
  recompiledFor: string | null;
  rank: string | null;
  started: string;
  findings: number;
}

interface Packed {
  stages: Stage[];
  running: string | null;
  history: VersionRow[][];
  /** The keys of the choices that `why` has an answer for. */
  subjects: Record<"line" | "module" | "op", number[]>;
  lineage: LineageRow[];
  /** What `why` says of each node. */
  answers: [code: Row[], place: Row[], history: Row[]][];
  rows: [label: Interned, ...text: Phrase][];
  strings: string[];
  sources: [file: string, line: number, text: string, library: string | null][];
  /** Places in `sources`, outermost first. */
  stacks: number[][];
  ranges: [node: Id, stage: number, least: number, most: number, state: string, dtype: string][];
  clues: Clue[];
  kernels: Kernel[];
  kernelRows: Record<Id, Row[]>;
  profile: Profile | null;
  precision: Section[] | null;
  layers: [node: Id, stage: number, name: string, type: string, outputs: string][];
  states: GraphRow[][];
  groups: GroupRow[];
  layouts: Layout[];
  report: PartitionReport | null;
  ending: Ending | null;
  environment: [string, string][];
  settings: [name: string, value: string, isDefault: boolean][];
}

interface Stage {
  index: number;
  phase: string;
  name: string;
  path: string;
  elapsed: number;
  runsIn: string | null;
  skipped: boolean;
  cached: boolean;
  failed: boolean;
  state: number;
  counts: [created: number, erased: number, edited: number];
  layers: number;
  messages: [level: string, text: string][];
  findings: Finding[];
}

interface Finding {
  kind: string | null;
  message: string | null;
  node: string | null;
  source: string | null;
  module: string | null;
  id: Id | null;
  level: "fault" | "unchecked" | "warning" | "note";
  /** It stopped the compile, so `Ending` tells of it. */
  isEnding: boolean;
  layers: string[];
  facts: [string, string][];
}

/** See query/pasted.py. */
interface Clue {
  kind: "failure" | "finding" | "logged";
  stage: number;
  place: number;
  keys: string[][];
  support: string[][];
  whole: string;
  blame: string | null;
}

interface Kernel {
  label: string;
  engine: string;
  name: string;
  modules: string[];
  nodes: Id[];
  link: Phrase;
  rows: Row[];
}

type Cost = [ms: string, percent: string, part: number | null];

/** Its text, the length of its bar if it has one, and the class that colours it. */
type Cell = [string, number | null, string];
interface Section {
  title: string;
  note: string;
  tables: [string[], [Cell[], Phrase][]][];
}

interface Profile {
  headline: string;
  note: string;
  rankings: [headings: string[], rows: [Cost[], place: Phrase][]][];
}

interface Ending {
  headline: string;
  rows: [string, string][];
  node: Id | null;
  message: string | null;
}

type VersionRow = [
  stage: number,
  name: Interned,
  op: Interned,
  target: Interned,
  /** With a NUL for each of `inputs`. */
  call: Interned,
  value: Interned,
  module: Interned,
  source: number,
  inputs: Id[],
  look: number,
  stack: number,
  meant: 0 | 1 | 2,
];

type LineageRow = [
  parents: Id[],
  generations: number,
  erasedBy: number,
  heirs: Id[],
  layers: number[],
  standsFor: Id,
];

type GraphRow = [path: string, group: number, callers: [node: Id, path: string][]];

/** An item is a node, or `~n` for group n. The layout's boxes are the items, then ports. */
type GroupRow = [
  label: string,
  layout: number,
  items: number[],
  producers: Id[],
  consumers: Id[],
  result: Id | null,
];

type Layout = [
  boxes: [kind: Kind, row: number, x: number][],
  edges: [tail: number, head: number, crossings: number[]][],
];

interface Segment {
  name: string;
  runs_in: string;
  ops: number;
  inputs: string[];
  outputs: string[];
  stage: number | null;
  remark: string;
  fallbacks: Phrase[];
}

type Cause = [op: string, reason: string, splits: number, nodes: number, members: Phrase[]];

interface PartitionReport {
  headline: string;
  coverage: string;
  isSplit: boolean;
  segments: Segment[];
  causes: Cause[];
  advice: string[];
  notes: string[];
}

// The run's summary, and a comparison. See render/overview.py.

interface GraphsRow {
  kind: "graph";
  compiles: number[];
  function: string | null;
  resumed: boolean;
  source: string | null;
  ops: number;
  engines: number;
  share: number;
  remark: string;
}

interface EventRow {
  kind: "break" | "recompile" | "eager" | "limit" | "raised";
  label: string;
  line: string;
  subject: string;
  reason: string | null;
  explanation: string | null;
  hint: string | null;
  code: string | null;
}

interface RunSheet {
  verdict: "passed" | "failed" | "unchecked";
  outcome: string;
  headline: string;
  notes: string[];
  graphs: number;
  rows: (GraphsRow | EventRow)[];
  change_first: { what: string; do: string }[];
  troubles: {
    compile: number;
    stage: number | null;
    node: Id | null;
    headline: string;
    rows: [string, string][];
  }[];
}

/** The style is that of a terminal, such as "green". */
type Line = [text: string, style: string | null];
/** The first recording's and the second's. */
type Both = (number | null)[];

interface GraphPair {
  compiles: Both;
  heading: Line;
  differs: boolean;
  lowered: Both;
  parting: Both | null;
  twins: [Id, Id][];
  /** The ops that went from TensorRT to PyTorch, or back. */
  moved: Both[];
  stages: { name: string; stages: Both; changes: { line: Line; nodes: Both[] }[] }[];
}

interface Comparison {
  headline: string;
  notes: string[];
  sections: [title: string, lines: [Line, Spot | null][]][];
  pairs: GraphPair[];
  /** Each lacks what only the report of one recording uses. */
  sides: Index[];
}

/** What a link into a comparison holds. The choice is of the recording `side`. */
interface Spot {
  pair: number;
  stages: Both;
  side: number;
  choice: Choice | null;
}

// What the modules pass to each other.

type Model = import("./compile.js").Compile;
type Content = Node | string | null | undefined | false | Content[];
type View = "run" | "graph" | "diff" | "text" | "partitions" | "summary" | "time" | "precision";
type Side = "stages" | "side";
type Mark = "created" | "erased" | "edited" | "moved" | "trouble";

/** `key` is a node's id, or an index into the layers, the kernels, the sources or the strings. */
interface Choice {
  kind: "node" | "layer" | "line" | "op" | "module" | "kernel";
  key: number;
}

/** Everything that a link holds. With no `base`, a diff is against the previous stage. */
interface State {
  compile: number;
  stage: number;
  view: View;
  base: number | null;
  choice: Choice | null;
}

interface Scene extends State {
  index: Index;
  model: Model;
  /** The nodes of this stage that the choice stands for. */
  lit: Id[];
  /** The parts of the link that this report does not have. */
  unmet: string[];
}

/** A node, a group, or both: an engine's node opens to show its graph. */
interface Item {
  key: string;
  label: string;
  node: Id | null;
  group: GroupRow | null;
  items: Item[];
  parent: Item | null;
  size: number;
}

interface Tree {
  roots: Item[];
  graphs: Map<string, Item>;
  nodes: Map<Id, Item>;
}

interface Rect {
  x: number;
  y: number;
  width: number;
  height: number;
}

/** A port has no item. It has the nodes outside its group that it stands for. */
interface Box extends Rect {
  kind: Kind;
  item: Item | null;
  outside: Id[];
  open: boolean;
}

interface Wire {
  tail: Box;
  head: Box;
  /** Straight from each even point to the next, and curved from each odd one. */
  points: [number, number][];
}

interface Plan {
  width: number;
  height: number;
  boxes: Box[];
  wires: Wire[];
}

interface ValueRange {
  stage: number;
  least: number;
  most: number;
  state: string;
  dtype: string;
}

interface Gauge {
  text: string;
  tone: string;
  said: string;
}

/** What a query stands for: a choice, something that was said, or else just a stage. */
interface Meaning {
  model: Model;
  choice?: Choice;
  clue?: Clue;
  stage?: number;
}

interface Hit {
  exact: boolean;
  compile: number;
  node: Id | null;
  where: string;
  kind: string;
  title: string;
  detail: string;
  change: () => Partial<State>;
}
