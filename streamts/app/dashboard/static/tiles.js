// The latest results of the selected pair.

import { createElement, getElement, patchChildren } from "./dom.js";
import { describePair, formatDuration, formatValue, UNDEFINED } from "./format.js";

const SIGNIFICANCE_LEVEL = 0.05;

/** @typedef {[title: string, value: string, note: string]} Tile */

/**
 * @param {Pair | undefined} pair
 * @param {Record<string, Value>} latest
 */
export function renderTiles(pair, latest) {
  const cards = (pair ? listTiles(pair, latest) : []).map(([title, value, note]) =>
    createElement(
      "div",
      { class: pair?.stale ? "card stale" : "card" },
      createElement("dt", {}, pair?.stale ? `${title} (stale)` : title),
      createElement("dd", { class: "value" }, value),
      createElement("dd", { class: "muted" }, note),
    ),
  );
  patchChildren(getElement("tiles"), cards);
}

/**
 * @param {Pair} pair
 * @param {Record<string, Value>} latest
 * @returns {Tile[]}
 */
function listTiles(pair, latest) {
  const isRelated = pair.state === "leads" || pair.state === "related";
  const [pvalue, receiptLead] = [latest.coint_pvalue, pair.receipt_lead_seconds];
  /** @type {Tile[]} */
  const tiles = [["Latest lead", describePair(pair), isRelated ? describeInterval(pair) : ""]];
  if (isRelated && receiptLead != null) {
    const note = receiptLead ? `${receiptLead > 0 ? pair.a : pair.b} arrives first` : "";
    tiles.push(["Lead on receipt times", formatDuration(Math.abs(receiptLead)), note]);
  }
  const absent = pair.state === "unrelated" ? "Not significant" : UNDEFINED;
  tiles.push([
    "Correlation",
    isRelated ? formatValue(pair.corr, "ratio") : absent,
    isRelated ? "of returns, at the lead" : "",
  ]);
  if (pvalue == null) return [...tiles, ["Cointegrated", UNDEFINED, ""]];
  const pvalueText = pvalue < 0.001 ? "p < 0.001" : `p = ${formatValue(pvalue, "ratio")}`;
  return [...tiles, ["Cointegrated", pvalue < SIGNIFICANCE_LEVEL ? "Yes" : "No", pvalueText]];
}

/** @param {Pair} pair */
function describeInterval(pair) {
  if (pair.lead_beyond_range)
    return "At the edge of the searched range: the lead may be longer. Raise max_lag.";
  const sign = pair.leader === pair.b ? -1 : 1;
  const bounds = [pair.lead_low_seconds, pair.lead_high_seconds].map(
    (bound) => sign * (bound ?? 0),
  );
  const text = `95% interval: ${formatDuration(Math.min(...bounds))} to ${formatDuration(Math.max(...bounds))}`;
  return pair.leader ? text : `${text}, positive if ${pair.a} leads`;
}
