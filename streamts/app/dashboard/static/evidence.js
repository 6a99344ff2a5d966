// The selected alert: its values, and the lag curves around a drift or the stretch that matched a query.

import { createElement, getColor, getElement, patchChildren } from "./dom.js";
import { formatDuration, formatTime, formatValue, getSymbols } from "./format.js";
import { createAxis, createLegendEntry, createPlot, SERIES_COLORS, X_AXIS } from "./plot.js";

// The row numbers and bar counts among an alert's values, which the page shows as times.
/** @type {Record<string, string[]>} */
const OMITTED_FIELDS = {
  match: ["start", "end"],
  drift: ["old_lag", "new_lag", "old_seconds", "new_seconds"],
};

/** @type {Plot | undefined} */
let plot;
let plotSignature = "";

/**
 * @param {Alert | undefined} alert
 * @param {Evidence | null | undefined} evidence
 * @param {Pair | undefined} pair
 */
export function renderEvidence(alert, evidence, pair) {
  getElement("evidence").hidden = !alert || !evidence;
  if (!alert || !evidence) return;
  const fields = listFields(evidence, pair).map(([name, text]) =>
    createElement("div", {}, createElement("dt", {}, name), createElement("dd", {}, text)),
  );
  const closeButton = createElement(
    "button",
    { type: "button", "data-action": "close", title: "Close (Esc)" },
    "Close",
  );
  patchChildren(getElement("evidence-text"), [
    createElement(
      "h2",
      {},
      "Alert",
      createElement("small", {}, `${formatTime(alert.time)} UTC`),
      closeButton,
    ),
    createElement("p", { class: "headline" }, alert.message),
    createElement("dl", {}, ...fields),
  ]);
  const signature = JSON.stringify([evidence, document.documentElement.dataset.theme]);
  if (signature !== plotSignature) renderCurves(evidence, pair);
  plotSignature = signature;
}

/**
 * @param {Evidence} evidence
 * @param {Pair | undefined} pair
 */
function listFields({ kind, values, start, end }, pair) {
  const { a, b } = getSymbols(pair);
  const driftLabels = {
    shift_seconds: `shift in the lead of ${a}`,
    since_seconds: "detected after",
    lead_seconds: `new lead of ${a}`,
    latency_a_seconds: `latency change, ${a}`,
    latency_b_seconds: `latency change, ${b}`,
    latency_moved: "explained by latency",
  };
  const labels = new Map(kind === "drift" ? Object.entries(driftLabels) : []);
  const omittedNames = kind ? OMITTED_FIELDS[kind] : [];
  const fields = Object.entries(values)
    .filter(([name, value]) => typeof value !== "object" && !omittedNames.includes(name))
    .map(([name, value]) => [
      labels.get(name) ?? name.replace(/_seconds$/, "").replaceAll("_", " "),
      formatField(name, value),
    ]);
  if (kind !== "match" || start == null || end == null) return fields;
  return [
    ["from", formatTime(start)],
    ["to", formatTime(end)],
    ["duration", formatDuration(end - start)],
    ...fields,
  ];
}

/**
 * @param {string} name
 * @param {unknown} value
 */
function formatField(name, value) {
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value !== "number") return String(value);
  return formatValue(value, name.endsWith("seconds") ? "seconds" : "number");
}

/**
 * @param {Evidence} evidence
 * @param {Pair | undefined} pair
 */
function renderCurves({ kind, x, curves }, pair) {
  const parent = getElement("evidence-chart");
  plot?.destroy();
  plot = undefined;
  parent.hidden = !curves.length;
  if (!curves.length) return;
  const [title, note] =
    kind === "drift"
      ? ["Correlation by lag, before and after", `above 0, ${getSymbols(pair).a} leads`]
      : x
        ? ["The match over the query", ""]
        : ["The query", "the matched values are shown if the matcher's input is an output"];
  const colorIndices = curves.map(({ label }) => Number(label === "before" || label === "query"));
  const entries = curves.map(({ label, time }, index) =>
    createLegendEntry(colorIndices[index], label, time == null ? "" : formatTime(time)),
  );
  parent.replaceChildren(
    createElement("h2", {}, title, createElement("small", {}, note)),
    createElement("p", { class: "legend" }, ...entries),
  );
  const series = colorIndices.map((index) => ({
    stroke: getColor(SERIES_COLORS[index]),
    width: 2,
    points: { show: false },
  }));
  const axes = [createAxis(x ? "seconds" : "number", X_AXIS), createAxis("number")];
  const options = {
    scales: { x: { time: false } },
    cursor: { show: false },
    series: [{}, ...series],
    axes,
  };
  plot = createPlot(parent, options, [
    x ?? [...curves[0].values.keys()],
    ...curves.map(({ values }) => values),
  ]);
}
