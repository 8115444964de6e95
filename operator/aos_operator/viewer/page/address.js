// A page's address, which is the part of its URL after "#/": a path, and the state of the page's controls.

export function currentAddress() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  return { path, query: new URLSearchParams(query) };
}

/**
 * The address of this page with some of its state changed. An empty value is left out.
 * @param {Record<string, string>} changes
 */
export function addressWith(changes) {
  const { path, query } = currentAddress();
  for (const [name, value] of Object.entries(changes)) {
    if (value) query.set(name, value);
    else query.delete(name);
  }
  return `#/${path}${query.size ? `?${query}` : ""}`;
}

/** @param {Record<string, string>} changes */
export const remember = (changes) => history.replaceState(history.state, "", addressWith(changes));

/** @type {(run: string, trial: string, task: string) => string} */
export const taskPath = (run, trial, task) => `runs/${run}/trials/${trial}/tasks/${task}`;
