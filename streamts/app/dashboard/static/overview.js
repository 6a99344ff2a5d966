// The ranking of the symbols, and the matrix of who leads whom.

import { createElement, getElement, patchChildren } from "./dom.js";
import {
  describePair,
  formatAge,
  formatDuration,
  formatLead,
  formatValue,
  UNDEFINED,
} from "./format.js";

const MAX_LABELED_SYMBOLS = 6;
const MAX_MATRIX_SYMBOLS = 64;
const MAX_RANKED_SYMBOLS = 500;

/**
 * @param {Overview | null | undefined} overview
 * @param {string | undefined} selectedKey
 */
export function renderOverview(overview, selectedKey) {
  getElement("ranking-card").hidden = !overview;
  getElement("matrix-card").hidden = (overview?.ranking.length ?? 0) < 3;
  if (!overview) return;
  getElement("headline").textContent = describeRanking(overview);
  renderRanking(overview);
  renderMatrix(overview, selectedKey);
}

/**
 * Return the most correlated pair that the first symbol of the ranking leads.
 * @param {Overview} overview
 */
export function findLeadingPair({ ranking, pairs }) {
  const led = pairs.filter(({ leader, stale }) => leader === ranking[0].symbol && !stale);
  return led.sort((x, y) => Math.abs(y.corr ?? 0) - Math.abs(x.corr ?? 0)).at(0);
}

/** @param {Overview} overview */
function describeRanking({ ranking, pairs }) {
  if (pairs.every(({ state }) => state === "warming_up")) return "Warming up";
  if (pairs.every(({ stale }) => stale)) return "No current result";
  if (pairs.length === 1) return describePair(pairs[0]);
  const [{ leads, follows }] = ranking;
  if (leads <= follows) return "No symbol clearly leads";
  const names = ranking
    .filter((rank) => rank.leads === leads && rank.follows === follows)
    .map(({ symbol }) => symbol);
  if (names.length > 2) return `${names.length} symbols share the lead`;
  return names.length > 1 ? `${names.join(" and ")} lead` : `${names[0]} leads`;
}

/** @param {Overview} overview */
function renderRanking({ ranking, price_discovery: discovery }) {
  const shares = new Map(discovery.map((entry) => [entry.symbol, entry]));
  /** @type {{title: string, isShown?: boolean, isOptional?: boolean, render: (rank: Rank) => Node | string}[]} */
  const allColumns = [
    { title: "Price", render: ({ price }) => formatValue(price, "price") },
    { title: "Leads", render: ({ leads, stale }) => (stale ? UNDEFINED : `${leads}`) },
    {
      title: "Follows",
      isOptional: true,
      render: ({ follows, stale }) => (stale ? UNDEFINED : `${follows}`),
    },
    {
      title: "Price discovery",
      isShown: shares.size > 0,
      render: ({ symbol }) => renderShare(shares.get(symbol)),
    },
    {
      title: "Latency",
      isShown: ranking.some((rank) => rank.delay_seconds != null),
      isOptional: true,
      render: (rank) => formatDuration(rank.delay_seconds),
    },
    {
      title: "Age",
      isOptional: true,
      render: ({ age_seconds: age }) => (age == null ? UNDEFINED : formatAge(age)),
    },
  ];
  const columns = allColumns.filter(({ isShown = true }) => isShown);
  const attributes = columns.map(({ isOptional }) => ({ class: isOptional ? "optional" : null }));
  const rows = ranking.slice(0, MAX_RANKED_SYMBOLS).map((rank) => {
    const position =
      1 +
      ranking.findIndex(({ leads, follows }) => leads === rank.leads && follows === rank.follows);
    const label = createElement("span", { class: "rank" }, rank.stale ? UNDEFINED : `${position}`);
    return createElement(
      "tr",
      { class: rank.stale ? "stale" : null },
      createElement(
        "td",
        {},
        label,
        rank.symbol,
        rank.stale && createElement("small", {}, " stale"),
      ),
      ...columns.map(({ render }, index) => createElement("td", attributes[index], render(rank))),
    );
  });
  const headings = columns.map(({ title }, index) => createElement("th", attributes[index], title));
  patchChildren(getElement("ranking"), [
    createElement("tr", {}, createElement("th", {}, "Symbol"), ...headings),
    ...rows,
  ]);
}

/** @param {Overview["price_discovery"][number] | undefined} entry */
function renderShare(entry) {
  if (!entry) return UNDEFINED;
  const [share, low, high] = [entry.share, entry.low, entry.high].map((value) =>
    formatValue(value, "percent"),
  );
  const bar = createElement("span", { class: "share", style: `--share: ${share}` });
  const title = `Information share: ${low} to ${high}, depending on the order of the venues`;
  return createElement("span", { title }, bar, createElement("span", {}, share));
}

/**
 * @param {Overview} overview
 * @param {string | undefined} selectedKey
 */
function renderMatrix({ ranking, pairs }, selectedKey) {
  const symbols = ranking.slice(0, MAX_MATRIX_SYMBOLS).map(({ symbol }) => symbol);
  const isDense = symbols.length > MAX_LABELED_SYMBOLS;
  const pairsByName = new Map(
    pairs.flatMap((pair) => [
      [`${pair.a}|${pair.b}`, pair],
      [`${pair.b}|${pair.a}`, pair],
    ]),
  );
  const rows = symbols.map((symbol) => {
    const cells = symbols.map((other) =>
      renderCell(pairsByName.get(`${symbol}|${other}`), symbol, isDense, selectedKey),
    );
    return createElement(
      "tr",
      {},
      !isDense && createElement("th", { scope: "row" }, symbol),
      ...cells,
    );
  });
  const headings = ["", ...symbols].map((symbol) => createElement("th", { scope: "col" }, symbol));
  const matrix = getElement("matrix");
  matrix.classList.toggle("dense", isDense);
  matrix.style.setProperty("--count", `${symbols.length}`);
  patchChildren(matrix, [!isDense && createElement("tr", {}, ...headings), ...rows]);
}

/**
 * @param {Pair | undefined} pair
 * @param {string} symbol That of the row.
 * @param {boolean} isDense If true, the cell has no text and is no tab stop.
 * @param {string | undefined} selectedKey
 */
function renderCell(pair, symbol, isDense, selectedKey) {
  if (!pair) return createElement("td");
  const flags = {
    cell: true,
    leads: pair.leader === symbol,
    stale: pair.stale,
    alerted: pair.alerts > 0,
  };
  const notes = [
    describePair(pair),
    pair.stale && "stale",
    pair.alerts && `alerts: ${pair.alerts}`,
  ];
  const attributes = {
    class: Object.entries(flags)
      .flatMap(([name, isSet]) => (isSet ? [name] : []))
      .join(" "),
    style: flags.leads
      ? `--strength: ${Math.round((isDense ? 90 : 35) * (0.4 + 0.6 * Math.abs(pair.corr ?? 0)))}%`
      : null,
    title: `${pair.a} / ${pair.b}: ${notes.filter(Boolean).join("; ")}`,
    "data-key": pair.key,
  };
  if (isDense) return createElement("td", attributes);
  const texts = {
    leads: flags.leads ? formatLead(pair) : "follows",
    related: "no leader",
    unrelated: "no link",
    warming_up: "…",
  };
  const button = createElement(
    "button",
    { ...attributes, type: "button", "aria-pressed": pair.key === selectedKey },
    texts[pair.state],
  );
  return createElement("td", {}, button);
}
