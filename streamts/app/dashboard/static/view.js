// The view: its encoding in the URL, and the arithmetic of zooming and panning.

const MIN_SPAN = 0.005;
const MAX_SECONDS = 9e9;

/** @returns {View} */
export function readView() {
  const query = new URLSearchParams(location.search);
  /** @param {number} value */
  const validate = (value) => (Math.abs(value) <= MAX_SECONDS ? value : undefined);
  const [start, end] = ["from", "to"].map((name) =>
    validate(Date.parse(query.get(name) ?? "") / 1000),
  );
  const span = validate(Number(query.get("span")));
  return {
    key: query.get("key") ?? undefined,
    alert: query.get("alert") ?? undefined,
    ...(start != null && end != null && start < end
      ? { start, end }
      : span && span > 0
        ? { span }
        : {}),
  };
}

/** @param {View} view */
export function formatUrl({ key, start, end, span, alert }) {
  const [from, to] = [start, end].map(
    (time) => time != null && new Date(time * 1000).toISOString(),
  );
  const entries = Object.entries({ key, from, to, span, alert }).filter(([, value]) => value);
  const query = new URLSearchParams(entries.map(([name, value]) => [name, String(value)]));
  return location.pathname + (query.size ? `?${query}`.replaceAll("%3A", ":") : "");
}

/**
 * Return the times that `view` shows of a history that covers `extent`.
 * @param {View} view
 * @param {Interval} extent
 * @returns {Interval}
 */
export function resolveRange({ start, end, span = Number.POSITIVE_INFINITY }, [first, last]) {
  if (start != null && end != null) return [start, end];
  return first < last ? [Math.max(first, last - span), last] : [first - 1, last + 1];
}

/**
 * Return the time fields of a view of `range`. One that goes past the last row follows new rows.
 * @param {Interval} range
 * @param {Interval} extent
 * @returns {View}
 */
export function fitRange([start, end], [first, last]) {
  const span = Math.max(end - start, MIN_SPAN);
  if (span >= last - first) return {};
  if (end >= last) return { span: Number(span.toPrecision(4)) };
  return { start: Math.max(start, first), end: Math.max(start, first) + span };
}

/**
 * @param {Interval} range
 * @param {number} factor Above 1, the range grows.
 * @param {number} center The time that stays in place.
 * @returns {Interval}
 */
export function scaleRange([start, end], factor, center) {
  return [center + (start - center) * factor, center + (end - center) * factor];
}

/**
 * @param {Interval} range
 * @param {number} fraction Of the length of `range`.
 * @returns {Interval}
 */
export function shiftRange([start, end], fraction) {
  return [start + fraction * (end - start), end + fraction * (end - start)];
}
