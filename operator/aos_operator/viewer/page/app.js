// Shows the page that the address names.

import { element, fill } from "../../report/page/dom.js";
import { currentAddress } from "./address.js";
import { setTitle, trailTo } from "./widgets.js";

/**
 * Fills `main`, and resolves once it shows something. `signal` is aborted when the user leaves the page.
 * @typedef {(main: HTMLElement, signal: AbortSignal, addresses: string[]) => Promise<unknown>} Page
 */

/**
 * Each * stands for the address of a campaign, a run, a trial or a task.
 * A page is imported when it is needed, since the library of tables takes a while to load.
 * @type {Record<string, () => Promise<Page>>}
 */
const PAGES = {
  "": async () => (await import("./campaign.js")).indexPage,
  "campaigns/*": async () => (await import("./campaign.js")).campaignPage,
  "comparisons/*/*": async () => (await import("./campaign.js")).comparisonPage,
  "runs/*": async () => (await import("./run.js")).overviewPage,
  "runs/*/trials": async () => (await import("./run.js")).trialsPage,
  "runs/*/tasks": async () => (await import("./run.js")).tasksPage,
  "runs/*/report": async () => (await import("./run.js")).reportPage,
  "runs/*/trials/*": async () => (await import("./trial.js")).trialPage,
  "runs/*/trials/*/tasks/*": async () => (await import("./task.js")).taskPage,
  "runs/*/trials/*/tasks/*/beside/*/*": async () => (await import("./task.js")).taskPage,
};
const TURN_KEYS = ["turn", "besideTurn"];

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
let leave = new AbortController();

async function showPage() {
  leave.abort();
  const { signal } = leave = new AbortController();
  const [{ path, query }, scrolled] = [currentAddress(), history.state?.scrolled ?? 0];
  const heading = element("h1", { tabIndex: -1 });
  for (const plot of main.querySelectorAll(".js-plotly-plot")) Plotly.purge(plot);
  fill(main, heading);
  heading.focus({ preventScroll: true });
  setTitle("", trailTo());
  for (const [pattern, load] of Object.entries(PAGES)) {
    const found = path.match(`^${pattern.replaceAll("*", "([a-z0-9][a-z0-9._-]*)")}/?$`);
    if (!found) continue;
    const page = await load();
    if (!signal.aborted) await page(main, signal, found.slice(1));
    if (!signal.aborted && scrolled && !TURN_KEYS.some((it) => query.has(it))) scrollTo(0, scrolled);
    return;
  }
  setTitle("There is no such page", trailTo());
}

addEventListener("hashchange", ({ oldURL }) => {
  const [before, now] = [new URL(new URL(oldURL).hash.slice(1), location.origin), currentAddress()];
  const changed = [...new Set([...before.searchParams.keys(), ...now.query.keys()])].filter((it) =>
    before.searchParams.get(it) !== now.query.get(it)
  );
  // Choosing another turn of the same page only scrolls.
  if (before.pathname !== `/${now.path}` || changed.some((it) => !TURN_KEYS.includes(it))) showPage();
  else for (const detail of changed) dispatchEvent(new CustomEvent("turnchange", { detail }));
});
addEventListener("scrollend", () => history.replaceState({ scrolled: scrollY }, ""));
addEventListener("keydown", (event) => {
  const search = [...main.querySelectorAll("input")].find((it) => it.checkVisibility());
  if (event.key !== "/" || event.target instanceof HTMLInputElement || !search) return;
  event.preventDefault();
  search.focus();
});

// DataTables takes its theme from a class.
const dark = matchMedia("(prefers-color-scheme: dark)");
dark.onchange = () => document.documentElement.classList.toggle("dark", dark.matches);
document.documentElement.classList.toggle("dark", dark.matches);

await showPage();
