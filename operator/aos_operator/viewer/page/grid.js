// Tables that sort, filter and search, on DataTables. Their state is kept in the page's address.
// DataTables parses strings as HTML, even to search them, so it gets only nodes, and the search is ours.

import { element, fill } from "../../report/page/dom.js";
import { currentAddress, remember } from "./address.js";
import { hasChanged, link, note, number } from "./widgets.js";

/** @import { Child } from "../../report/page/dom.js" */
/** @import { DataTableClass } from "../../report/page/libraries.d.ts" */
/** @import { Table } from "../../report/page/types.d.ts" */
/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => string | number | null} value What is sorted, filtered and searched.
 * @property {(row: Row) => Child | Child[]} [show]
 * @property {(row: Row) => string} [path] Where the cell leads.
 * @property {number} [digits] Makes it a column of figures.
 * @property {boolean} [hasFilter]
 * @property {boolean} [isLong] Its text may be broken anywhere.
 */

const MAX_FILTER_CHOICES = 300;
// A table with no more rows than this needs no search.
const FEW_ROWS = 6;

/** @type {DataTableClass} */
const DataTable =
  (await import(new URL("../../libraries/datatables.js", import.meta.url).href)).jQuery.fn.dataTable;
const { compare } = new Intl.Collator("en", { numeric: true });
DataTable.type("natural", { order: { asc: compare, desc: (a, b) => compare(b, a) } });

/**
 * @template Row
 * @param {Column<Row>} column
 * @param {Row} row
 */
function cell(column, row) {
  const value = column.value(row);
  const shown = column.show?.(row) ?? (typeof value === "number" ? number(value, column.digits) : value);
  return column.path ? link(column.path(row), ...[shown].flat()) : element("span", {}, shown);
}

/**
 * Adds a table to `parent`, and returns the function that gives it its rows.
 * @template Row
 * @param {HTMLElement} parent
 * @param {string} name It is the table's id, and begins its names in the address.
 * @param {Column<Row>[]} columns
 */
export function addGrid(parent, name, columns, pageLength = 25) {
  const saved = (/** @type {string} */ key) => currentAddress().query.get(`${name}.${key}`) ?? "";
  const search = element("input", { type: "search", value: saved("search") });
  const filters = columns.filter((it) => it.hasFilter).map((column) => {
    const key = column.title.toLowerCase();
    return { column, key, select: element("select", {}, new Option(saved(key), saved(key))) };
  });
  const labels = filters.map((it) => element("label", {}, `${it.column.title} `, it.select));
  const controls = element(
    "p",
    { className: "controls", hidden: true },
    element("label", {}, "Search ", search),
    labels,
  );
  const head = element("tr", {}, columns.map((it) => element("th", { scope: "col" }, it.title)));
  const target = element("table", { id: name }, element("thead", {}, head));
  parent.append(element("div", { className: "grid" }, controls, target));

  const [sorted, direction] = saved("sort").split("-");
  const table = new DataTable(target, {
    columns: columns.map((column) => ({
      data: null,
      type: column.digits === undefined ? "natural" : "num",
      className: column.digits !== undefined ? "figure" : column.isLong ? "long" : "",
      searchable: false,
      render: (/** @type {unknown} */ _, /** @type {string} */ use, /** @type {Row} */ row) =>
        use === "display" ? cell(column, row) : column.value(row) ?? "",
    })),
    order: columns[parseInt(sorted)] ? [[parseInt(sorted), direction === "desc" ? "desc" : "asc"]] : [],
    pageLength,
    autoWidth: false,
    layout: { topStart: null, topEnd: null, bottomStart: "info", bottomEnd: "paging" },
    language: {
      info: "_START_ to _END_ of _TOTAL_",
      infoEmpty: "",
      infoFiltered: "(_MAX_ in all)",
      emptyTable: "None.",
      zeroRecords: "None match.",
    },
  });

  function applyFilters() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const chosen = filters.filter((it) => it.select.value);
    const texts = columns.filter((it) => it.digits === undefined);
    const matches = (/** @type {unknown} */ _, /** @type {Row} */ row) => {
      const text = words.length ? texts.map((it) => it.value(row)).join("\n").toLowerCase() : "";
      return chosen.every((it) => String(it.column.value(row) ?? "none") === it.select.value) &&
        words.every((it) => text.includes(it));
    };
    table.search.fixed("chosen", words.length || chosen.length ? matches : null);
  }

  function rememberState() {
    const state = {
      search: search.value,
      sort: table.order()[0]?.[1] ? table.order()[0].join("-") : "",
      page: String(table.page() ? table.page() + 1 : ""),
    };
    const entries = [...Object.entries(state), ...filters.map((it) => [it.key, it.select.value])];
    remember(Object.fromEntries(entries.map(([key, value]) => [`${name}.${key}`, value])));
  }

  controls.oninput = () => {
    applyFilters();
    table.draw();
  };
  applyFilters();
  let isFirst = true;
  return (/** @type {Row[]} */ rows) => {
    if (!hasChanged(target, rows)) return;
    for (const { column, select } of filters) {
      const [chosen, values] = [select.value, new Set(rows.map((it) => String(column.value(it) ?? "none")))];
      const choices = [...new Set([chosen, ...[...values].slice(0, MAX_FILTER_CHOICES)])].filter(Boolean)
        .sort(compare);
      if (hasChanged(select, choices)) {
        fill(
          select,
          new Option("all", ""),
          choices.map((it) => new Option(it, it, false, it === chosen)),
        );
      }
      /** @type {HTMLElement} */ (select.parentElement).hidden = choices.length < 2 && !chosen;
    }
    const isFiltered = Boolean(search.value) || filters.some((it) => it.select.value);
    controls.hidden = rows.length <= FEW_ROWS && !isFiltered;
    /** @type {HTMLElement} */ (table.table().container().querySelector(".dt-layout-table + .dt-layout-row"))
      .hidden = rows.length <= pageLength;
    const focused = target.querySelector("a:focus")?.getAttribute("href");
    table.clear().rows.add(rows).draw(false);
    [...target.querySelectorAll("a")].find((it) => it.getAttribute("href") === focused)?.focus({
      preventScroll: true,
    });
    if (!isFirst) return;
    isFirst = false;
    if (parseInt(saved("page")) > 1) table.page(parseInt(saved("page")) - 1).draw("page");
    table.on("draw", rememberState);
  };
}

/** @type {WeakMap<HTMLElement, { show: (rows: string[][]) => void, notes: HTMLElement }[]>} */
const shownTables = new WeakMap();

/**
 * Shows a report's tables, whose cells are already text.
 * @param {HTMLElement} target
 * @param {Table[]} tables
 */
export function showTables(target, tables) {
  if (hasChanged(target, tables.map(([title, headings]) => [title, headings]))) {
    fill(target);
    shownTables.set(
      target,
      tables.map(([title, headings, , labels]) => {
        target.append(element("h2", {}, title));
        /** @type {Column<string[]>[]} */
        const columns = headings.map((title, place) => {
          if (place < labels) return { title, value: (row) => row[place], isLong: true };
          const figure = (/** @type {string[]} */ row) => parseFloat(row[place].replaceAll(",", ""));
          return {
            title,
            value: (row) => (Number.isNaN(figure(row)) ? null : figure(row)),
            show: (row) => row[place],
            digits: 1,
          };
        });
        const show = addGrid(target, title.toLowerCase().replace(/[^a-z0-9]+/g, "-"), columns, 50);
        return { show, notes: target.appendChild(element("div")) };
      }),
    );
  }
  for (const [place, { show, notes }] of (shownTables.get(target) ?? []).entries()) {
    const [, , rows, , texts] = tables[place];
    show(rows);
    if (hasChanged(notes, texts)) fill(notes, texts.map(note));
  }
}
