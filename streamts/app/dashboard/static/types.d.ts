// The messages of client.py, and the page's state. Times and durations are in seconds.

type Value = number | null;
type Unit = "number" | "price" | "seconds" | "ratio" | "percent";
type Interval = [start: number, end: number];
type Plot = import("uplot");

interface Panel {
  title: string;
  lines?: Record<string, string>;
  band?: [string, string];
  validFlag?: string;
  boundFlag?: string;
  heatMap?: string;
  unit?: Unit;
  note?: string;
  baseline?: number;
  range?: Interval;
}

interface Layout {
  title: string;
  panels: Panel[];
  isKeyed: boolean;
  /** Null unless the graph is the pair monitor. */
  barSeconds: Value;
  vectorLengths: Record<string, number>;
}

interface Clock {
  hasEnded: boolean;
  rowAge: Value;
  rowTime: Value;
}

interface Health {
  inputs: {
    key: string;
    ticks: number;
    share: Value;
    age: Value;
    timeout: number;
    isStale: boolean;
  }[];
  inputCount: number;
  staleCount: number;
  sources: Record<
    string,
    { lag: Value; errors: number; gaps: number; dropped: number; reconnects: number }
  >;
  faults: {
    source: string;
    key: string | null;
    state: string;
    message: string;
    isOutage: boolean;
  }[];
  late: number;
  wild: number;
  idleAfter: number;
  rowTimeout: number;
}

interface Pair {
  key: string;
  a: string;
  b: string;
  state: "warming_up" | "unrelated" | "related" | "leads";
  leader: string | null;
  follower: string | null;
  lead_seconds: Value;
  lead_low_seconds: Value;
  lead_high_seconds: Value;
  lead_beyond_range: boolean;
  receipt_lead_seconds: Value;
  corr: Value;
  stale: boolean;
  alerts: number;
}

interface Rank {
  symbol: string;
  leads: number;
  follows: number;
  stale: boolean;
  price: Value;
  delay_seconds: Value;
  age_seconds: Value;
}

interface Overview {
  ranking: Rank[];
  pairs: Pair[];
  price_discovery: { symbol: string; group: number; share: number; low: number; high: number }[];
}

interface Alert {
  id: string;
  name: string;
  key: string | null;
  severity: string;
  message: string;
  time: number;
  isFeed: boolean;
  isActive: boolean;
  duration: Value;
}

interface Evidence {
  id: string;
  kind?: "drift" | "match";
  values: Record<string, unknown>;
  range: Interval;
  start?: number;
  end?: number;
  x?: number[];
  curves: { label: string; time?: number; values: Value[] }[];
}

/** Buckets of rows. `highs` is null if each bucket is one row. */
interface Series {
  key: string;
  extent: Interval;
  starts: number[];
  ends: number[];
  lows: Record<string, Value[]>;
  highs: Record<string, Value[]> | null;
  vectorStarts: number[];
  vectorEnds: number[];
  vectors: Record<string, Value[][]>;
}

/** The latest value of each section. A message has those that changed. */
interface Sections {
  layout?: Layout;
  clock?: Clock;
  health?: Health;
  overview?: Overview | null;
  latest?: { key: string; values: Record<string, Value> };
  alerts?: Alert[];
  keys?: { count: number; matches: string[] };
  series?: Series | null;
  evidence?: Evidence | null;
}

/** The state that the URL stores. */
interface View {
  key?: string;
  start?: number;
  end?: number;
  span?: number;
  alert?: string;
}

/** What the charts draw. */
interface Frame {
  series: Series;
  range: Interval;
  /** The intervals in which a symbol of the pair had no tick. */
  outages: Interval[];
  /** Values are never joined across a longer interval than this, unless that is usual for them. */
  timeout: number;
  latest: Record<string, Value>;
  alerts: Alert[];
  highlight: Interval | null;
}

interface Chart {
  render(frame: Frame): void;
  destroy(): void;
}
