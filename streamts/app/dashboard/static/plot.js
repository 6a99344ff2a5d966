// What all charts share: a uPlot that supplies the axes and the cursor, and follows its container's width.

import { createElement, getColor } from "./dom.js";
import { formatTicks } from "./format.js";

const HEIGHT = 168;
const FONT = "11px Inter, system-ui, sans-serif";
const CHARACTER_WIDTH = 7;
/** The options of a horizontal axis. */
export const X_AXIS = { size: 26, gap: 8, space: 76 };
export const SERIES_COLORS = ["first", "second"];

/**
 * @param {Unit} unit
 * @param {import("uplot").Axis} options
 * @returns {import("uplot").Axis}
 */
export function createAxis(unit, options = {}) {
  return {
    font: FONT,
    stroke: getColor("muted"),
    grid: { stroke: getColor("grid"), width: 1 },
    ticks: { show: false },
    gap: 4,
    space: 30,
    size: (_plot, labels) =>
      Math.max(
        58,
        8 + CHARACTER_WIDTH * Math.max(0, ...(labels ?? []).map((label) => label.length)),
      ),
    values: (_plot, ticks, _axis, _space, step) => formatTicks(ticks, step, unit),
    ...options,
  };
}

/**
 * @param {HTMLElement} parent
 * @param {Omit<import("uplot").Options, "width" | "height">} options
 * @param {import("uplot").AlignedData} data
 */
export function createPlot(parent, options, data) {
  const container = parent.appendChild(createElement("div", { class: "plot" }));
  const size = { width: container.clientWidth, height: HEIGHT };
  const plot = new uPlot({ ...size, legend: { show: false }, ...options }, data, container);
  const observer = new ResizeObserver(() => {
    if (container.clientWidth !== plot.width)
      plot.setSize({ width: container.clientWidth, height: HEIGHT });
  });
  observer.observe(container);
  plot.hooks.destroy = [() => observer.disconnect()];
  return plot;
}

/**
 * @param {number} index Selects the color.
 * @param {string} label
 * @param {string} value
 */
export function createLegendEntry(index, label, value) {
  const attributes = { class: "series", style: `--color: var(--${SERIES_COLORS[index]})` };
  return createElement("span", attributes, label && `${label} `, createElement("b", {}, value));
}
