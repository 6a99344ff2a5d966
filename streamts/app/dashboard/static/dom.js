// DOM construction. Strings from the run are inserted as text, never as HTML.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined>} Attributes */

/** @param {string} id */
export function getElement(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {string} tag
 * @param {Attributes} attributes Those that are null or undefined are omitted.
 * @param {...Child} children
 */
export function createElement(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null) setAttribute(element, name, String(value));
  }
  element.append(...children.filter((child) => child != null && child !== false));
  return element;
}

/**
 * Make the children of `parent` equal `children`. Nodes are reused, so that an update does not
 * interrupt the focus, a click or a text selection.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function patchChildren(parent, children) {
  const nodes = [...createElement("div", {}, ...children).childNodes];
  const oldNodes = [...parent.childNodes];
  for (const [index, node] of nodes.entries()) {
    const old = oldNodes[index];
    if (!old) parent.append(node);
    else if (old.isEqualNode(node)) continue;
    else if (
      old instanceof HTMLElement &&
      node instanceof HTMLElement &&
      old.tagName === node.tagName
    ) {
      for (const name of old.getAttributeNames()) {
        if (!node.hasAttribute(name)) old.removeAttribute(name);
      }
      for (const { name, value } of node.attributes) setAttribute(old, name, value);
      patchChildren(old, [...node.childNodes]);
    } else old.replaceWith(node);
  }
  for (const old of oldNodes.slice(nodes.length)) old.remove();
}

/**
 * @param {"td" | "th"} tag
 * @param {Child[]} cells
 * @param {Attributes} attributes
 */
export function createRow(tag, cells, attributes = {}) {
  return createElement("tr", attributes, ...cells.map((cell) => createElement(tag, {}, cell)));
}

/** @param {string} name A custom property of the theme, without its dashes. */
export function getColor(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/**
 * @param {HTMLElement} element
 * @param {string} name
 * @param {string} value
 */
function setAttribute(element, name, value) {
  // The content security policy allows the style property, but not the attribute.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}
