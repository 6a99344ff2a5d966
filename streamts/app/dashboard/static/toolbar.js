// The name of the selected key, the search for another, and the buttons of the time spans.

import { createElement, getElement, patchChildren } from "./dom.js";
import { DAY, HOUR, MINUTE, YEAR } from "./format.js";

const SPANS = {
  "1 s": 1,
  "10 s": 10,
  "1 min": MINUTE,
  "10 min": 10 * MINUTE,
  "1 h": HOUR,
  "1 day": DAY,
  "30 days": 30 * DAY,
  "1 year": YEAR,
};
const MAX_SPAN_BUTTONS = 3;

/**
 * @param {Sections} sections
 * @param {View} view
 * @param {Pair | undefined} pair
 */
export function renderToolbar({ layout, keys, series }, view, pair) {
  const name = pair ? `${pair.a} / ${pair.b}` : (view.key ?? series?.key ?? "");
  patchChildren(getElement("selection"), [
    name,
    !series && createElement("small", {}, "no rows yet"),
  ]);
  getElement("key-search").hidden = !layout?.isKeyed;
  getElement("search").setAttribute(
    "placeholder",
    `Search ${keys?.count.toLocaleString("en")} ${pair ? "pairs" : "keys"} ( / )`,
  );
  patchChildren(
    getElement("results"),
    (keys?.matches ?? []).map((key) =>
      createElement("button", { type: "button", "data-key": key }, key),
    ),
  );
  const length = series ? series.extent[1] - series.extent[0] : 0;
  const spans = Object.entries(SPANS)
    .filter(([, span]) => span < length)
    .slice(-MAX_SPAN_BUTTONS);
  const buttons = [...spans, /** @type {const} */ (["All", 0])].map(([label, span]) => {
    const isPressed = view.start == null && (view.span ?? 0) === span;
    return createElement(
      "button",
      { type: "button", "data-span": span, "aria-pressed": isPressed },
      label,
    );
  });
  patchChildren(getElement("spans"), buttons);
}
