// A plot over time, with the linked cursor, the zoom gestures, and the marks of outages and alerts.

import { getColor } from "./dom.js";
import { DAY, formatTimeTicks, HOUR, MINUTE, YEAR } from "./format.js";
import { createAxis, createPlot, X_AXIS } from "./plot.js";
import { scaleRange, shiftRange } from "./view.js";

const MIN_SELECTION_WIDTH = 4;
const WHEEL_ZOOM_RATE = 0.003;
// uPlot's own steps go from 1 to 5 seconds or minutes, which can leave an axis with a single label.
const TICK_STEPS = [
  ...[0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5],
  ...[1, 2, 5, 10, 15, 30].flatMap((count) => [count, count * MINUTE]),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
  ...[1, 2, 5, 10, 15, 30, 60, 90, 180].map((count) => count * DAY), // uPlot's month has 30 days
  ...[1, 2, 5, 10, 25, 50, 100].map((count) => count * YEAR),
].sort((x, y) => x - y);

/**
 * @typedef {object} TimePlotOptions
 * @property {Unit} unit
 * @property {(() => Interval)[]} ranges Of the left axis and of any right one.
 * @property {(plot: import("uplot")) => void} draw
 * @property {(time: number | null) => void} showLegend `time` is null without a cursor.
 */

/**
 * Return a chart that dispatches a bubbling "zoom" event, whose detail is the requested range.
 * @param {HTMLElement} parent
 * @param {TimePlotOptions} options
 * @returns {Chart}
 */
export function createTimePlot(parent, { unit, ranges, draw, showLegend }) {
  /** @type {Frame | undefined} */
  let frame;
  const scales = ranges.map((_, index) => `y${index}`);
  const hasOwnRightAxis = () => ranges.length > 1 && ranges[0]()[0] !== ranges[1]()[0];
  const rightAxis = createAxis(unit, {
    scale: "y1",
    side: 1,
    stroke: getColor("second"),
    grid: { show: false },
  });
  /** @param {Interval} range */
  const requestRange = (range) =>
    parent.dispatchEvent(new CustomEvent("zoom", { detail: range, bubbles: true }));
  /** @param {Plot} plot */
  const updateLegend = ({ cursor: { left = -1 }, posToVal }) =>
    frame && showLegend(left >= 0 ? posToVal(left, "x") : null);
  const plot = createPlot(
    parent,
    {
      padding: [8, 24, 0, 0],
      tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC"),
      scales: {
        x: { range: () => frame?.range ?? [0, 1] },
        ...Object.fromEntries(scales.map((scale, index) => [scale, { range: ranges[index] }])),
      },
      series: [
        {},
        ...scales.map((scale) => ({ scale, paths: () => null, points: { show: false } })),
      ],
      axes: [
        createAxis(unit, {
          ...X_AXIS,
          incrs: TICK_STEPS,
          values: (_plot, ticks, _axis, _space, step) => formatTimeTicks(ticks, step),
        }),
        createAxis(unit, { scale: "y0" }),
        ...scales.slice(1).map(() => ({
          ...rightAxis,
          /** @type {import("uplot").Axis.Size} */
          size: (...args) =>
            hasOwnRightAxis() && typeof rightAxis.size === "function" ? rightAxis.size(...args) : 0,
          /** @type {import("uplot").Axis.Filter} */
          filter: (_plot, ticks) => (hasOwnRightAxis() ? ticks : []),
        })),
      ],
      cursor: {
        y: false,
        points: { show: false },
        drag: { setScale: false },
        sync: {
          key: "time",
          filters: { pub: (type) => type === "mousemove" || type === "mouseleave" },
        },
      },
      hooks: {
        draw: [(plot) => frame && drawFrame(plot, frame, draw), updateLegend],
        setCursor: [updateLegend],
        setSelect: [
          ({ select: { left, width }, posToVal, setSelect }) => {
            if (width >= MIN_SELECTION_WIDTH)
              requestRange([posToVal(left, "x"), posToVal(left + width, "x")]);
            setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
          },
        ],
      },
    },
    [[0, 1], ...scales.map(() => [0, 1])],
  );
  plot.over.addEventListener("dblclick", () => frame && requestRange(frame.series.extent));
  plot.over.addEventListener("wheel", (event) => {
    const isZoom = event.ctrlKey || event.metaKey;
    if (!frame || !(isZoom || event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)))
      return;
    event.preventDefault();
    if (isZoom)
      requestRange(
        scaleRange(
          frame.range,
          Math.exp(event.deltaY * WHEEL_ZOOM_RATE),
          plot.posToVal(event.offsetX, "x"),
        ),
      );
    else
      requestRange(shiftRange(frame.range, (event.deltaX || event.deltaY) / plot.over.clientWidth));
  });
  return {
    render(nextFrame) {
      frame = nextFrame;
      plot.setData([frame.range, ...scales.map(() => [0, 1])]);
    },
    destroy: () => plot.destroy(),
  };
}

/**
 * @param {Plot} plot
 * @param {Frame} frame
 * @param {TimePlotOptions["draw"]} draw
 */
function drawFrame(plot, { outages, highlight, alerts }, draw) {
  const { ctx: context, bbox } = plot;
  /** @param {number} time */
  const getX = (time) => plot.valToPos(time, "x", true);
  /** @type {(intervals: Interval[], color: string) => void} */
  const shadeIntervals = (intervals, color) => {
    context.fillStyle = `${getColor(color)}26`;
    for (const [start, end] of intervals)
      context.fillRect(getX(start), bbox.top, getX(end) - getX(start), bbox.height);
  };
  context.save();
  context.beginPath();
  context.rect(bbox.left, bbox.top - 2, bbox.width, bbox.height + 4);
  context.clip();
  shadeIntervals(outages, "muted");
  shadeIntervals(highlight ? [highlight] : [], "warning");
  draw(plot);
  context.fillStyle = getColor("bad");
  for (const { time } of alerts) {
    context.globalAlpha = 0.6;
    context.fillRect(Math.round(getX(time)), bbox.top, devicePixelRatio, bbox.height);
    context.globalAlpha = 1;
    context.fillRect(
      Math.round(getX(time)) - 2 * devicePixelRatio,
      bbox.top,
      5 * devicePixelRatio,
      5 * devicePixelRatio,
    );
  }
  context.restore();
}
