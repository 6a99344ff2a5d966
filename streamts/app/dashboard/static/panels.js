// The grid of charts for the selected key.

import { createElement, getElement } from "./dom.js";
import { getSymbols } from "./format.js";
import { findOutages } from "./gaps.js";
import { createHeatMap } from "./heat-map.js";
import { createLineChart } from "./line-chart.js";

/** @type {Chart[]} */
let charts = [];
let chartSignature = "";

/**
 * @param {Sections} sections
 * @param {Pair | undefined} pair
 * @param {Interval | undefined} range
 */
export function renderPanels(
  { layout, series, health, latest, alerts = [], evidence },
  pair,
  range,
) {
  getElement("panels").hidden = !series;
  if (!layout || !series || !health || !range) return;
  const signature = JSON.stringify([
    layout,
    pair?.a,
    pair?.b,
    document.documentElement.dataset.theme,
  ]);
  if (signature !== chartSignature) buildCharts(layout, pair);
  chartSignature = signature;
  const timeouts = [pair?.a, pair?.b].map(
    (name) => health.inputs.find(({ key }) => key === name)?.timeout ?? health.idleAfter,
  );
  const { start, end } = evidence?.kind === "match" ? evidence : {};
  /** @type {Frame} */
  const frame = {
    series,
    range,
    outages: pair
      ? ["a_price", "b_price"].flatMap((column, index) =>
          findOutages(series, column, timeouts[index]),
        )
      : [],
    timeout: Math.max(...timeouts),
    latest: latest?.key === series.key ? latest.values : {},
    alerts: alerts.filter(({ key, isFeed }) => !isFeed && (key ?? "") === series.key),
    highlight: start != null && end != null ? [start, end] : null,
  };
  const isStale =
    pair?.stale || health.inputs.some(({ key, isStale }) => isStale && key === series.key);
  for (const legend of getElement("panels").querySelectorAll(".legend"))
    legend.classList.toggle("stale", isStale);
  for (const chart of charts) chart.render(frame);
}

/**
 * @param {Layout} layout
 * @param {Pair | undefined} pair
 */
function buildCharts(layout, pair) {
  const { a, b } = getSymbols(pair);
  /** @param {string} text */
  const insertSymbols = (text) => text.replace(/\{[ab]\}/g, (match) => (match === "{a}" ? a : b));
  for (const chart of charts) chart.destroy();
  const cards = layout.panels.map(({ title, note = "" }) =>
    createElement(
      "section",
      { class: "card" },
      createElement("h2", {}, title, createElement("small", {}, insertSymbols(note))),
    ),
  );
  getElement("panels").replaceChildren(...cards);
  charts = layout.panels.map((panel, index) => {
    const legend = cards[index].appendChild(createElement("p", { class: "legend live-data" }));
    if (panel.heatMap) return createHeatMap(cards[index], legend, panel, layout);
    const lines = Object.entries(panel.lines ?? {}).map(([column, label]) => [
      column,
      insertSymbols(label),
    ]);
    return createLineChart(cards[index], legend, { ...panel, lines: Object.fromEntries(lines) });
  });
}
