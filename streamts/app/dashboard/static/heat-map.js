// A vector column over time. Positive elements have the first color, and negative ones the second.

import { createElement, getColor, patchChildren } from "./dom.js";
import { formatDuration, formatTime, formatValue, UNDEFINED } from "./format.js";
import { computeSpacings, findNearest, isInOutage } from "./gaps.js";
import { createLegendEntry, SERIES_COLORS } from "./plot.js";
import { createTimePlot } from "./time-plot.js";

/**
 * @param {HTMLElement} parent
 * @param {HTMLElement} legend
 * @param {Panel} panel
 * @param {Layout} layout
 * @returns {Chart}
 */
export function createHeatMap(parent, legend, { heatMap: column = "", unit = "number" }, layout) {
  const length = layout.vectorLengths[column];
  const step = (unit === "seconds" && layout.barSeconds) || 1;
  const first = unit === "seconds" ? (-step * (length - 1)) / 2 : 0;
  const last = first + step * (length - 1);
  /** @type {Frame} */
  let frame;
  /** @type {number[]} The indices of the samples that are drawn. */
  let samples = [];
  /** @type {number[]} By index: the time up to which a sample is drawn. */
  let cellEnds = [];

  /** @param {Plot} plot */
  function draw({ ctx: context, bbox, valToPos }) {
    const { vectorStarts: starts, vectors } = frame.series;
    if (!samples.length) return;
    const image = renderImage(vectors[column]);
    context.imageSmoothingEnabled = false;
    for (const index of samples) {
      const [left, right] = [starts[index], cellEnds[index]].map((time) =>
        Math.round(valToPos(time, "x", true)),
      );
      if (right > left)
        context.drawImage(
          image,
          index,
          0,
          1,
          image.height,
          left,
          bbox.top,
          right - left,
          bbox.height,
        );
    }
  }

  /** @param {number | null} time */
  function showLegend(time) {
    const { vectorStarts: starts, vectorEnds: ends, vectors } = frame.series;
    const index =
      time == null
        ? (samples.at(-1) ?? -1)
        : findNearest(starts, cellEnds, samples, time, frame.timeout);
    const values = vectors[column][index] ?? [];
    const magnitudes = values.map((value) => Math.abs(value ?? 0));
    const peak = magnitudes.indexOf(Math.max(...magnitudes));
    const position =
      first + step * Math.round((peak * (length - 1)) / Math.max(values.length - 1, 1));
    const text =
      unit === "seconds"
        ? `${formatValue(values[peak], "ratio")} at ${formatDuration(position)}`
        : `${formatValue(values[peak])} at index ${position}`;
    const entry = createLegendEntry(
      (values[peak] ?? 0) < 0 ? 1 : 0,
      unit === "seconds" ? "peak on bars" : "peak",
      peak < 0 ? UNDEFINED : text,
    );
    const rowTime = ends[index] ?? time;
    patchChildren(legend, [
      entry,
      createElement("time", {}, rowTime == null ? "" : formatTime(rowTime)),
    ]);
  }

  const plot = createTimePlot(parent, {
    unit,
    ranges: [() => [first - step / 2, last + step / 2]],
    draw,
    showLegend,
  });
  return {
    render(nextFrame) {
      frame = nextFrame;
      const { vectorStarts: starts, vectorEnds: ends, vectors } = frame.series;
      samples = [...starts.keys()].filter(
        (index) =>
          vectors[column][index].some((value) => value != null) &&
          !isInOutage(frame.outages, starts[index], ends[index]),
      );
      const { spacings, maxSpacing } = computeSpacings(starts, ends, samples, frame.timeout);
      cellEnds = [...ends];
      for (const [position, spacing] of spacings.entries()) {
        if (spacing <= maxSpacing) cellEnds[samples[position]] += spacing;
      }
      plot.render(frame);
    },
    destroy: plot.destroy,
  };
}

/**
 * Return an image with one pixel per element, whose opacity is its magnitude relative to the largest.
 * @param {Value[][]} vectors
 */
function renderImage(vectors) {
  const [width, height] = [vectors.length, vectors[0].length];
  const colors = SERIES_COLORS.map((name) =>
    [1, 3, 5].map((index) => Number.parseInt(getColor(name).slice(index, index + 2), 16)),
  );
  const maxMagnitude = vectors
    .flat()
    .reduce((/** @type {number} */ max, value) => Math.max(max, Math.abs(value ?? 0)), 0);
  const pixels = new ImageData(width, height);
  for (const [x, vector] of vectors.entries()) {
    for (const [y, value] of vector.entries()) {
      const offset = 4 * ((height - 1 - y) * width + x);
      pixels.data.set(colors[(value ?? 0) < 0 ? 1 : 0], offset);
      pixels.data[offset + 3] = 255 * (Math.abs(value ?? 0) / maxMagnitude) ** 1.3;
    }
  }
  const canvas = new OffscreenCanvas(width, height);
  canvas.getContext("2d")?.putImageData(pixels, 0, 0);
  return canvas;
}
