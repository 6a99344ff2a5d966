// The page's state: the server's sections and the user's view, and the events that change them.

import { renderAlerts } from "./alerts.js";
import { Connection } from "./connection.js";
import { getElement } from "./dom.js";
import { renderEvidence } from "./evidence.js";
import { renderFeeds } from "./feeds.js";
import { findLeadingPair, renderOverview } from "./overview.js";
import { renderPanels } from "./panels.js";
import { renderStatus } from "./status.js";
import { renderTiles } from "./tiles.js";
import { renderToolbar } from "./toolbar.js";
import { fitRange, formatUrl, readView, resolveRange, scaleRange, shiftRange } from "./view.js";

const STATUS_INTERVAL_MS = 250;
const URL_UPDATE_DELAY_MS = 150; // browsers limit the rate of history updates
/** @type {Record<string, string>} */
const SHORTCUTS = {
  "+": "zoom-in",
  "=": "zoom-in",
  "-": "zoom-out",
  ArrowLeft: "earlier",
  ArrowRight: "later",
  0: "all",
  Escape: "close",
  "/": "search",
  t: "theme",
};

const searchInput = /** @type {HTMLInputElement} */ (getElement("search"));
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const connection = new Connection(applyMessage);
/** @type {Set<string>} The sections that changed since the last frame, and "view". */
const changes = new Set();
/** @type {Sections} */
let sections = {};
let view = readView();
let shouldZoomToAlert = view.alert != null && view.start == null;
let urlTimer = 0;

/** @param {Sections} message */
function applyMessage(message) {
  // A connection begins with the default key, and an answer may be for a previous view.
  if (message.series && view.key != null && message.series.key !== view.key) delete message.series;
  sections = message.layout ? message : { ...sections, ...message };
  const { overview, evidence, layout } = sections;
  const leadingPair = view.key == null && layout?.isKeyed && overview && findLeadingPair(overview);
  if (leadingPair) setView({ ...view, key: leadingPair.key });
  if (shouldZoomToAlert && evidence && evidence.id === view.alert) {
    shouldZoomToAlert = false;
    setView({
      key: view.key,
      alert: view.alert,
      start: evidence.range[0],
      end: Math.max(evidence.range[1], evidence.range[0] + 0.001),
    });
    requestAnimationFrame(() => getElement("evidence").scrollIntoView({ block: "nearest" }));
  }
  updateStatus();
  scheduleRender(Object.keys(message));
}

function updateStatus() {
  renderStatus(sections, connection.isConnected, connection.messageAge);
}

/** @param {string[]} names */
function scheduleRender(names) {
  if (!changes.size) requestAnimationFrame(renderChanges);
  for (const name of names) changes.add(name);
}

function renderChanges() {
  const changed = new Set(changes);
  changes.clear();
  /** @param {string[]} names */
  const hasChanged = (...names) => names.some((name) => changed.has(name));
  const { overview, health, latest, series, alerts = [] } = sections;
  const pair = overview?.pairs.find(({ key }) => key === (series?.key ?? view.key));
  const evidence = sections.evidence?.id === view.alert ? sections.evidence : null;
  if (hasChanged("overview", "selection")) renderOverview(overview, view.key ?? series?.key);
  if (hasChanged("alerts", "selection")) renderAlerts(alerts, view.alert);
  if (hasChanged("health") && health) renderFeeds(health);
  if (hasChanged("overview", "series"))
    renderTiles(pair, (latest?.key === pair?.key && latest?.values) || {});
  if (hasChanged("series", "view")) renderToolbar(sections, view, pair);
  if (hasChanged("series", "view", "alerts"))
    renderEvidence(
      alerts.find(({ id }) => id === view.alert),
      evidence,
      pair,
    );
  if (hasChanged("series", "view", "alerts", "latest"))
    renderPanels({ ...sections, evidence }, pair, getRange());
}

function getRange() {
  return sections.series ? resolveRange(view, sections.series.extent) : undefined;
}

/**
 * @param {View} nextView
 * @param {boolean} isNavigation Whether the browser's Back button returns to the previous view.
 */
function setView(nextView, isNavigation = false) {
  const hasNewSelection = nextView.key !== view.key || nextView.alert !== view.alert;
  view = nextView;
  clearTimeout(urlTimer);
  if (isNavigation) history.pushState(null, "", formatUrl(view));
  else
    urlTimer = setTimeout(
      () => history.replaceState(null, "", formatUrl(view)),
      URL_UPDATE_DELAY_MS,
    );
  requestView();
  scheduleRender(hasNewSelection ? ["view", "selection"] : ["view"]);
}

function requestView() {
  connection.requestView({
    ...view,
    search: searchInput.value,
    pointCount: Math.max(Math.min(innerWidth, 700), 300),
  });
}

/** @param {(range: Interval) => Interval} transform */
function changeRange(transform) {
  const range = getRange();
  if (range && sections.series)
    setView({
      key: view.key,
      alert: view.alert,
      ...fitRange(transform(range), sections.series.extent),
    });
}

/** @param {number} factor A view that follows new rows keeps its end, and any other its center. */
function zoomBy(factor) {
  changeRange((range) =>
    scaleRange(range, factor, view.start == null ? range[1] : (range[0] + range[1]) / 2),
  );
}

/** @param {string} id */
function selectAlert(id) {
  const alert = sections.alerts?.find((entry) => entry.id === id);
  if (!alert) return;
  // A feed alert has the key of an input, which in the monitor is a symbol of several pairs.
  const pairs = sections.overview?.pairs.filter(
    ({ a, b }) => alert.isFeed && [a, b].includes(alert.key ?? ""),
  );
  const pairKey = (pairs?.find(({ key }) => key === view.key) ?? pairs?.[0])?.key;
  shouldZoomToAlert = true;
  setView(
    {
      ...view,
      key: sections.layout?.isKeyed ? (pairKey ?? alert.key ?? view.key) : undefined,
      alert: id,
    },
    true,
  );
}

/** @param {string | null} theme Null follows the system. */
function applyTheme(theme) {
  document.documentElement.dataset.theme = theme ?? (prefersDark.matches ? "dark" : "light");
  scheduleRender(["view"]);
}

/** @type {Record<string, () => void>} */
const ACTIONS = {
  "zoom-in": () => zoomBy(0.5),
  "zoom-out": () => zoomBy(2),
  earlier: () => changeRange((range) => shiftRange(range, -0.25)),
  later: () => changeRange((range) => shiftRange(range, 0.25)),
  all: () => setView({ key: view.key, alert: view.alert }),
  close: () => view.alert && setView({ key: view.key }, true),
  search: () => searchInput.focus(),
  theme: () => {
    localStorage.setItem(
      "theme",
      document.documentElement.dataset.theme === "dark" ? "light" : "dark",
    );
    applyTheme(localStorage.getItem("theme"));
  },
};

document.addEventListener("click", ({ target }) => {
  const control = /** @type {Element} */ (target).closest(
    "[data-action], [data-key], [data-alert], [data-span]",
  );
  if (!(control instanceof HTMLElement)) return;
  const { action, key, alert, span } = control.dataset;
  if (action) ACTIONS[action]();
  else if (alert) selectAlert(alert);
  else if (span) setView({ key: view.key, alert: view.alert, span: Number(span) || undefined });
  else setView({ ...view, key, alert: undefined }, true);
  // The results are shown while they or the input have the focus.
  if (control.closest("#results")) for (const element of [control, searchInput]) element.blur();
});
document.addEventListener("keydown", (event) => {
  if (event.target === searchInput) {
    if (event.key === "Enter") getElement("results").querySelector("button")?.click();
    if (event.key === "Enter" || event.key === "Escape") searchInput.blur();
  } else if (
    Object.hasOwn(SHORTCUTS, event.key) &&
    !(event.ctrlKey || event.metaKey || event.altKey)
  ) {
    event.preventDefault();
    ACTIONS[SHORTCUTS[event.key]]();
  }
});
document.addEventListener("zoom", (event) =>
  changeRange(() => /** @type {CustomEvent<Interval>} */ (event).detail),
);
// Safari does not focus a clicked button, so the results would close before the click.
getElement("results").addEventListener("mousedown", (event) => event.preventDefault());
searchInput.addEventListener("input", requestView);
prefersDark.addEventListener("change", () => applyTheme(localStorage.getItem("theme")));
addEventListener("popstate", () => setView(readView()));
setInterval(updateStatus, STATUS_INTERVAL_MS);
applyTheme(localStorage.getItem("theme"));
requestView();
