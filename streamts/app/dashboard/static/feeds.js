// The counters of the inputs and the sources.

import { createRow, getElement, patchChildren } from "./dom.js";
import { formatDuration, formatValue } from "./format.js";

/** @param {Health} health */
export function renderFeeds({ inputs, sources, faults, late, wild }) {
  getElement("feeds").hidden = !Object.keys(sources).length;
  getElement("rejected").textContent =
    `${formatValue(late)} late and ${formatValue(wild)} wild ticks`;
  const inputRows = inputs.map(({ key, ticks, share, age, isStale }) => {
    const cells = [
      key,
      isStale ? "stale" : "ok",
      formatValue(ticks),
      formatValue(share, "percent"),
      formatDuration(age),
    ];
    return createRow("td", cells, { class: isStale ? "warning" : null });
  });
  patchChildren(getElement("inputs"), [
    createRow("th", ["Input", "State", "Ticks", "Bars with a tick", "Age"]),
    ...inputRows,
  ]);
  const sourceRows = Object.entries(sources).map(
    ([name, { lag, errors, gaps, dropped, reconnects }]) => {
      const states = new Set(
        faults
          .filter(({ source }) => source === name)
          .map(({ state }) => state.replaceAll("_", " ")),
      );
      const counts = [errors, gaps, dropped, reconnects].map((count) => formatValue(count));
      const cells = [name, [...states].join(", ") || "ok", formatDuration(lag), ...counts];
      return createRow("td", cells, { class: states.size ? "warning" : null });
    },
  );
  const headings = ["Source", "State", "Lag", "Errors", "Gaps", "Dropped", "Reconnects"];
  patchChildren(getElement("sources"), [createRow("th", headings), ...sourceRows]);
}
