// A chart of one or two columns. A bucket of several rows is drawn as its range.

import { createElement, getColor, patchChildren } from "./dom.js";
import { formatTime, formatValue, UNDEFINED } from "./format.js";
import { findNearest, splitSegments } from "./gaps.js";
import { createLegendEntry, SERIES_COLORS } from "./plot.js";
import { createTimePlot } from "./time-plot.js";

const MARGIN = 0.08;
const MAX_SHARED_AXIS_GROWTH = 3;

/**
 * @param {HTMLElement} parent
 * @param {HTMLElement} legend
 * @param {Panel} panel
 * @returns {Chart}
 */
export function createLineChart(parent, legend, panel) {
  const { unit = "number", lines = {}, band, baseline } = panel;
  const columns = Object.keys(lines);
  /** @type {Frame} */
  let frame;
  /** @type {number[][][]} By column. */
  let segments = [];
  /** @type {Interval[]} By column. */
  let ranges = columns.map(() => [0, 1]);
  /** @param {number} index */
  const getScale = (index) => (unit === "price" ? `y${index}` : "y0");

  /** @param {Plot} plot */
  function draw(plot) {
    const { ctx: context, bbox } = plot;
    if (baseline != null) {
      context.fillStyle = `${getColor("muted")}99`;
      context.fillRect(bbox.left, Math.round(plot.valToPos(baseline, "y0", true)), bbox.width, 1);
    }
    for (const [index, column] of [...columns.entries()].reverse()) {
      const color = getColor(SERIES_COLORS[index]);
      for (const segment of segments[index]) {
        if (band) drawSegment(plot, frame.series, segment, band, "y0", `${color}30`);
        drawSegment(plot, frame.series, segment, [column, column], getScale(index), color);
      }
    }
  }

  /** @param {number | null} time */
  function showLegend(time) {
    const { series, latest, timeout, range } = frame;
    /** @type {Value} */
    let rowTime = null;
    const entries = columns.map((column, index) => {
      /** @type {(value: Value, isBound: unknown) => string} */
      const format = (value, isBound) => {
        const prefix = isBound && value ? (value > 0 ? "≥ " : "≤ ") : "";
        return prefix + formatValue(value, unit, ranges[index][1] - ranges[index][0]);
      };
      let text = UNDEFINED;
      if (time == null) {
        if (!panel.validFlag || latest[panel.validFlag])
          text = format(latest[column], latest[panel.boundFlag ?? ""]);
      } else {
        const isJoined = segments[index].some(
          (s) => series.starts[s[0]] <= time && time <= series.ends[s[s.length - 1]],
        );
        const maxDistance = isJoined
          ? Number.POSITIVE_INFINITY
          : Math.min(timeout, (range[1] - range[0]) / 100);
        const row = findNearest(
          series.starts,
          series.ends,
          segments[index].flat(),
          time,
          maxDistance,
        );
        if (row >= 0) {
          const [low, high] = [series.lows, series.highs ?? series.lows].map((values) =>
            format(values[column][row], values[panel.boundFlag ?? ""]?.[row]),
          );
          text = low === high ? low : `${low} to ${high}`;
          rowTime ??= series.starts[row];
        }
      }
      return createLegendEntry(index, lines[column], text);
    });
    const label = time == null ? "latest" : formatTime(rowTime ?? time);
    patchChildren(legend, [...entries, createElement("time", {}, label)]);
  }

  const axisRanges = columns
    .slice(0, unit === "price" ? 2 : 1)
    .map((_, index) => () => ranges[index]);
  const plot = createTimePlot(parent, { unit, ranges: axisRanges, draw, showLegend });
  return {
    render(nextFrame) {
      frame = nextFrame;
      // Each price has its own gaps. The other columns depend on both prices.
      const outages = unit === "price" ? [] : frame.outages;
      segments = columns.map((column) =>
        splitSegments(frame.series, column, frame.timeout, outages),
      );
      ranges = computeRanges(panel, frame, segments);
      plot.render(frame);
    },
    destroy: plot.destroy,
  };
}

/**
 * Return the axis range of each column. Prices share one unless that would flatten them.
 * @param {Panel} panel
 * @param {Frame} frame
 * @param {number[][][]} segments
 * @returns {Interval[]}
 */
function computeRanges(
  { lines = {}, band, baseline, range, unit },
  { series, range: [start, end] },
  segments,
) {
  const highs = series.highs ?? series.lows;
  const groups = Object.keys(lines).map((column, index) => {
    const rows = segments[index]
      .flat()
      .filter((row) => series.ends[row] >= start && series.starts[row] <= end);
    const values = rows.flatMap((row) => [series.lows[column][row], highs[column][row]]);
    if (band) {
      // The widest intervals are clipped, because they would flatten the line.
      const [lower, upper] = [series.lows[band[0]], highs[band[1]]].map((bounds) =>
        rows.flatMap((row) => bounds[row] ?? []).sort((x, y) => x - y),
      );
      values.push(lower[Math.floor(0.15 * lower.length)], upper[Math.floor(0.85 * upper.length)]);
    }
    return [...values, baseline].filter((value) => value != null);
  });
  const [shared, ...own] = [groups.flat(), ...groups].map(addMargin);
  const maxLength = Math.max(
    ...own.map(([low, high], index) => (groups[index].length ? high - low : 0)),
  );
  const isSeparate =
    unit === "price" &&
    groups.every((values) => values.length) &&
    shared[1] - shared[0] > MAX_SHARED_AXIS_GROWTH * maxLength;
  return isSeparate ? own : groups.map(() => range ?? shared);
}

/**
 * @param {number[]} values
 * @returns {Interval}
 */
function addMargin(values) {
  if (!values.length) return [0, 1];
  const [low, high] = [Math.min(...values), Math.max(...values)];
  // An axis needs a range that is well above the rounding error, also around a constant.
  const minMargin = (high > low ? 1e-12 : 1e-4) * Math.abs(high);
  const margin = Math.max(MARGIN * (high - low), minMargin) || 1;
  return [low - margin, high + margin];
}

/**
 * Fill the area from the lows of one column to the highs of another. For one column, outline it too.
 * @param {Plot} plot
 * @param {Series} series
 * @param {number[]} segment
 * @param {[string, string]} columns
 * @param {string} scale
 * @param {string} color
 */
function drawSegment(
  plot,
  { starts, ends, lows, highs },
  segment,
  [lowColumn, highColumn],
  scale,
  color,
) {
  const { ctx: context } = plot;
  /** @type {(rows: number[], values: Value[]) => void} */
  const traceEdge = (rows, values) => {
    for (const row of rows) {
      const value = values[row];
      if (value != null)
        context.lineTo(
          plot.valToPos((starts[row] + ends[row]) / 2, "x", true),
          plot.valToPos(value, scale, true),
        );
    }
  };
  context.beginPath();
  traceEdge(segment, (highs ?? lows)[highColumn]);
  traceEdge(segment.toReversed(), lows[lowColumn]);
  context.closePath();
  context.fillStyle = context.strokeStyle = color;
  context.fill();
  if (lowColumn !== highColumn) return;
  context.lineWidth = (segment.length > 1 ? 1.1 : 3) * devicePixelRatio;
  context.lineJoin = context.lineCap = "round";
  if (segment.length === 1) traceEdge(segment, lows[lowColumn]);
  context.stroke();
}
