// Builds elements. Text only ever becomes a text node, so nothing that a user or an agent wrote is parsed.

/** @typedef {Node | string | number | false | null | undefined} Child */

// These are shown as escapes, since they are invisible or could make text read backwards.
const CONTROLS = /(?![\t\n\r])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;
const escaped = (/** @type {string} */ it) => `\\u${it.charCodeAt(0).toString(16).padStart(4, "0")}`;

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
  parent.replaceChildren(
    ...given.map((it) => (it instanceof Node ? it : String(it).replace(CONTROLS, escaped))),
  );
}

/** @param {string} id */
export const byId = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));

/** The data that render.py put into the page. */
export const pageData = () => JSON.parse(byId("data").textContent);
