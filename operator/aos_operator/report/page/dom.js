// Builds elements. Text only ever becomes a text node, so nothing that a user or an agent wrote is parsed.

/** @typedef {Node | string | number | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, unknown> & { innerHTML?: never }} properties
 * @param {(Child | Child[])[]} children
 */
export function element(tag, properties = {}, ...children) {
  const made = document.createElement(tag);
  fill(Object.assign(made, properties), ...children);
  return made;
}

/**
 * Replaces an element's children. A child that is false, null or undefined is left out.
 * @param {Element} parent
 * @param {(Child | Child[])[]} children
 */
export function fill(parent, ...children) {
  const given = children.flat().filter((it) => it !== false && it !== null && it !== undefined);
  parent.replaceChildren(...given.map((it) => (it instanceof Node ? it : String(it))));
}

/** @param {string} id */
export const byId = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));

/** The data that render.py put into the page. */
export const pageData = () => JSON.parse(byId("data").textContent);
