// Numbers, durations and times as text. Times are in UTC.

export const UNDEFINED = "–";
export const [MINUTE, HOUR, DAY, YEAR] = [60, 3600, 86400, 365 * 86400];
/** @type {[minimum: number, size: number, name: string][]} */
const UNITS = [
  [2 * DAY, DAY, "days"],
  [2 * HOUR, HOUR, "h"],
  [2 * MINUTE, MINUTE, "min"],
  [1, 1, "s"],
  [1e-3, 1e-3, "ms"],
  [0, 1e-6, "µs"],
];
/** @type {Map<string, Intl.NumberFormat>} By their options. They are slow to construct. */
const numberFormats = new Map();

/**
 * @param {number} value
 * @param {Intl.NumberFormatOptions} options
 */
function formatNumber(value, options) {
  const key = JSON.stringify(options);
  const format =
    numberFormats.get(key) ?? new Intl.NumberFormat("en", { signDisplay: "negative", ...options });
  numberFormats.set(key, format);
  return format.format(value).replace("-", "−");
}

/**
 * @param {number} value
 * @param {number} decimals
 */
function formatFixed(value, decimals) {
  return formatNumber(value, { minimumFractionDigits: decimals, maximumFractionDigits: decimals });
}

/**
 * Format `seconds` with three significant digits, in a unit that suits `magnitude`.
 * @param {Value | undefined} seconds
 * @param {number} [magnitude]
 */
export function formatDuration(seconds, magnitude) {
  if (seconds == null) return UNDEFINED;
  const reference = magnitude ?? (Math.abs(seconds) || 1);
  const [, size, name] = UNITS.find(([minimum]) => reference >= minimum) ?? UNITS[3];
  return `${formatNumber(seconds / size, { maximumSignificantDigits: magnitude ? 6 : 3 })} ${name}`;
}

/** @param {number} seconds An age, which is shown in whole seconds from 1 s on. */
export function formatAge(seconds) {
  return formatDuration(
    seconds < 1 ? Math.round(10 * seconds) / 10 : Math.round(seconds),
    seconds < 1 ? 1 : undefined,
  );
}

/**
 * @param {Value | undefined} value
 * @param {Unit} unit
 * @param {number} spread The range of the values around it, which its digits must resolve.
 */
export function formatValue(value, unit = "number", spread = 0) {
  if (value == null) return UNDEFINED;
  if (unit === "seconds") return formatDuration(value);
  if (unit === "percent") return `${formatFixed(100 * value, 0)}%`;
  if (unit === "ratio") return formatFixed(value, 3);
  const magnitude = Math.abs(value);
  const extraDigits =
    spread > 0 && magnitude > spread ? Math.ceil(Math.log10(magnitude / spread)) : 0;
  const digits =
    unit === "price" ? 10 : Math.max(4 + extraDigits, 6, Math.ceil(Math.log10(magnitude)));
  const notation =
    magnitude >= 1e15 || (magnitude > 0 && magnitude < 1e-9) ? "scientific" : "standard";
  const text = formatNumber(value, { maximumSignificantDigits: Math.min(digits, 15), notation });
  return unit === "price" && notation === "standard" && !/\.\d\d/.test(text)
    ? formatFixed(value, 2)
    : text;
}

/**
 * Format the ticks of an axis, with the decimals that their `step` needs.
 * @param {number[]} ticks
 * @param {number} step
 * @param {Unit} unit
 */
export function formatTicks(ticks, step, unit) {
  if (unit === "percent") return ticks.map((tick) => formatValue(tick, unit));
  const magnitude = Math.max(...ticks.map(Math.abs));
  if (unit === "seconds")
    return ticks.map((tick) => (tick ? formatDuration(tick, magnitude) : "0"));
  const [mantissa, exponent] = Number(step.toPrecision(3)).toExponential().split("e");
  const decimals = (mantissa.split(".")[1]?.length ?? 0) - Number(exponent);
  if (decimals > 12 || magnitude >= 1e12)
    return ticks.map((tick) => formatValue(tick, "number", step));
  return ticks.map((tick) => formatFixed(tick, Math.max(decimals, 0)));
}

/**
 * Format a date and time, without a fraction or a time of day that is zero.
 * @param {number} seconds
 */
export function formatTime(seconds) {
  const text = new Date(Math.round(seconds * 1000)).toISOString().replace("T", " ");
  return text.replace(/( 00:00:00\.000|\.000)?Z$/, "");
}

/**
 * @param {number[]} ticks
 * @param {number} step
 */
export function formatTimeTicks(ticks, step) {
  return ticks.map((tick) => {
    const text = new Date(Math.round(tick * 1000)).toISOString();
    if (step >= 28 * DAY) return text.slice(0, step >= YEAR ? 4 : 7);
    if (step >= DAY || (step >= MINUTE && tick % DAY === 0)) return text.slice(0, 10);
    return text.slice(11, step >= MINUTE ? 16 : step >= 1 ? 19 : 23);
  });
}

/**
 * Format the magnitude of a pair's lead. At the edge of the searched range it is a lower bound.
 * @param {Pair} pair
 */
export function formatLead(pair) {
  return `${pair.lead_beyond_range ? "≥ " : ""}${formatDuration(Math.abs(pair.lead_seconds ?? 0))}`;
}

/** @param {Pair | undefined} pair It is undefined once it has been removed from the graph. */
export function getSymbols(pair) {
  return pair ?? { a: "a", b: "b" };
}

/** @param {Pair} pair */
export function describePair(pair) {
  if (pair.state === "leads") return `${pair.leader} leads ${pair.follower} by ${formatLead(pair)}`;
  return {
    warming_up: "Warming up",
    unrelated: "No significant link",
    related: "Related, with no clear leader",
  }[pair.state];
}
