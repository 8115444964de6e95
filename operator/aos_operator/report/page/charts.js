// What every chart is drawn with, in the HTML reports and in the viewer.

import { element } from "./dom.js";

/** @import {} from "./libraries.d.ts" */

// Okabe and Ito's colours, which people with any common colour blindness can tell apart.
export const COLOURS = {
  blue: "#0072b2",
  orange: "#e69f00",
  sky: "#56b4e9",
  red: "#d55e00",
  green: "#009e73",
  pink: "#cc79a7",
  grey: "#7d8590",
};

/**
 * Plotly reads tags in its labels, and fills in %{...} in its hover texts.
 * @param {string} text
 */
export const inert = (text) => text.replace(/[&<>%]/g, (it) => `&#${it.charCodeAt(0)};`);

/** @param {string} text */
export const shortened = (
  text,
  most = 34,
) => (text.length > most ? `${text.slice(0, most / 2 - 1)}…${text.slice(-most / 2)}` : text);

/**
 * Breaks a label into lines of at most `most` characters, after a space or a hyphen where there is one.
 * @param {string} text
 */
export const linesOf = (text, most = 32) =>
  text.match(new RegExp(`.{1,${most}}$|.{1,${most - 1}}[ -]|.{${most}}`, "gu")) ?? [];

/** @param {string} title */
export function axis(title, more = {}) {
  return {
    title: { text: title, standoff: 8 },
    automargin: true,
    ticklabelstandoff: 7,
    gridcolor: "rgba(125,133,144,0.18)",
    zerolinecolor: "rgba(125,133,144,0.5)",
    ...more,
  };
}

/**
 * Ticks by position, since two labels may be alike once they are shortened.
 * @param {string[]} labels
 */
export function labelled(labels, lineLength = 200) {
  return {
    tickvals: labels.map((_, place) => place),
    ticktext: labels.map((it) => linesOf(it, lineLength).map(inert).join("<br>")),
    showgrid: false,
    zeroline: false,
  };
}

/**
 * @param {(number | null)[]} values
 * @param {(number[] | null | undefined)[]} intervals
 */
export function errorBars(values, intervals) {
  const reach = (/** @type {number} */ end) =>
    intervals.map((it, place) => (it ? Math.abs(it[end] - (values[place] ?? 0)) : undefined));
  return {
    type: "data",
    symmetric: false,
    array: reach(1),
    arrayminus: reach(0),
    color: COLOURS.grey,
    thickness: 1.6,
  };
}

/**
 * A legend that stands outside its charts, where any number of long names can wrap.
 * @param {string[][]} lines Each one's name, colour and style of border.
 */
export function legendOf(lines) {
  const keys = lines.map(([name, colour, style]) => {
    const line = element("span");
    line.style.borderTop = `3px ${style} ${colour}`;
    return element("li", {}, line, name);
  });
  return element("ul", { className: "legend" }, keys);
}

/**
 * @param {HTMLElement} target
 * @param {object[]} traces
 * @param {object} layout
 */
export function draw(target, traces, layout) {
  const { color, backgroundColor } = getComputedStyle(document.body);
  const usual = {
    height: 300,
    margin: { l: 10, r: 10, t: 28, b: 10 },
    font: { family: "system-ui, sans-serif", size: 13, color },
    paper_bgcolor: backgroundColor,
    plot_bgcolor: "rgba(0,0,0,0)",
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
    uirevision: "kept", // A redraw keeps the user's zoom.
  };
  const buttons = [["toImage", "zoom2d", "pan2d", "resetScale2d"]];
  return Plotly.react(target, traces, { ...usual, ...layout }, {
    responsive: true,
    displaylogo: false,
    modeBarButtons: buttons,
  });
}

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  const { color, backgroundColor } = getComputedStyle(document.body);
  for (const plot of document.querySelectorAll(".js-plotly-plot")) {
    Plotly.relayout(plot, { "font.color": color, paper_bgcolor: backgroundColor });
  }
});
