// The status in the header. The browser's own timer drives it, so it changes when messages stop.

import { getElement } from "./dom.js";
import { formatAge, formatTime } from "./format.js";

const HEARTBEAT_TIMEOUT = 3;

/**
 * `isOutdated` is true if no value on the page is current.
 * @typedef {{state: string, reason: string, isOutdated?: boolean}} Status
 */

/**
 * @param {Sections} sections
 * @param {boolean} isConnected
 * @param {number} messageAge The seconds since the last message.
 * @returns {Status}
 */
function deriveStatus({ clock, health, overview }, isConnected, messageAge) {
  if (clock?.hasEnded)
    return { state: "ended", reason: "The run has ended; these are its last results" };
  if (!clock && messageAge < HEARTBEAT_TIMEOUT) return { state: "connecting", reason: "" };
  if (!isConnected || !clock || !health) {
    const reason = `No connection to streamts for ${formatAge(messageAge)}; retrying`;
    return { state: "disconnected", reason, isOutdated: true };
  }
  if (messageAge > HEARTBEAT_TIMEOUT) {
    return {
      state: "stale",
      reason: `streamts has not responded for ${formatAge(messageAge)}`,
      isOutdated: true,
    };
  }
  const rowAge = clock.rowAge == null ? null : clock.rowAge + messageAge;
  const lastRow = rowAge == null ? "No new row yet" : `Last row ${formatAge(rowAge)} ago`;
  const outages = health.faults.filter((fault) => fault.isOutage);
  const failedSources = new Set(
    outages.filter(({ key }) => key == null).map(({ source }) => source),
  );
  const areAllSourcesDown =
    failedSources.size > 0 && failedSources.size === Object.keys(health.sources).length;
  if (areAllSourcesDown || (rowAge ?? 0) > health.rowTimeout) {
    const fault = outages.find(({ key }) => key == null);
    const cause = fault ? `the feed ${fault.source} is ${fault.state}` : "no data is arriving";
    return { state: "stale", reason: `${lastRow}: ${cause}`, isOutdated: true };
  }
  const input = health.inputs.find(({ isStale }) => isStale);
  if (input) {
    const others =
      health.staleCount > 1
        ? ` (${health.staleCount} of ${health.inputCount} inputs are stale)`
        : "";
    const age = input.age == null ? "yet" : `for ${formatAge(input.age)}`;
    return { state: "stale", reason: `No tick from ${input.key} ${age}${others}` };
  }
  if (outages.length) return { state: "stale", reason: `${lastRow}; ${outages[0].message}` };
  if (rowAge == null) return { state: "warming up", reason: lastRow, isOutdated: true };
  if (overview?.pairs.every(({ state }) => state === "warming_up")) {
    return { state: "warming up", reason: `${lastRow}; too few price moves to tell who leads` };
  }
  return { state: "live", reason: [lastRow, health.faults[0]?.message].filter(Boolean).join("; ") };
}

/**
 * @param {Sections} sections
 * @param {boolean} isConnected
 * @param {number} messageAge The seconds since the last message.
 */
export function renderStatus(sections, isConnected, messageAge) {
  const { state, reason, isOutdated = false } = deriveStatus(sections, isConnected, messageAge);
  const [title, rowTime] = [sections.layout?.title || "streamts", sections.clock?.rowTime];
  // A screen reader announces every assignment to #state.
  if (document.body.dataset.status !== state) getElement("state").textContent = state;
  document.body.dataset.status = state;
  document.body.classList.toggle("outdated", isOutdated);
  document.title = `${state} · ${title}`;
  getElement("title").textContent = title;
  getElement("reason").textContent = reason;
  getElement("clock").textContent = rowTime == null ? "" : `${formatTime(Math.floor(rowTime))} UTC`;
}
