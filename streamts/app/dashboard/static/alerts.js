// The list of alerts, newest first. Their sentences come from the run.

import { createElement, getElement, patchChildren } from "./dom.js";
import { formatAge, formatTime } from "./format.js";

/**
 * @param {Alert[]} alerts
 * @param {string | undefined} selectedId
 */
export function renderAlerts(alerts, selectedId) {
  const activeCount = alerts.filter(({ isActive }) => isActive).length;
  const counts = [
    alerts.length > 0 && alerts.length.toLocaleString("en"),
    activeCount && `${activeCount} active`,
  ];
  getElement("alert-count").textContent = counts.filter(Boolean).join(", ");
  const newestFirst = alerts.toSorted((x, y) => x.time - y.time).reverse();
  const items = newestFirst.map((alert) => {
    const { id, name, severity, time, isActive, duration, message } = alert;
    const meta = createElement(
      "span",
      { class: "meta" },
      createElement("b", { title: severity }, name.replaceAll("_", " ")),
      createElement("time", {}, formatTime(time)),
      isActive && createElement("b", {}, "active"),
      duration != null && `resolved after ${formatAge(duration)}`,
    );
    const attributes = {
      type: "button",
      "data-alert": id,
      "data-severity": severity,
      "aria-pressed": id === selectedId,
    };
    return createElement("li", {}, createElement("button", attributes, meta, message));
  });
  patchChildren(getElement("alerts"), items);
}
