// The parts of the libraries that our scripts call. Their PyPI packages hold no types.

export type Trace = { y: (number | null)[]; [option: string]: unknown };

export interface Plotly {
  react(target: HTMLElement, traces: object[], layout: object, config: object): Promise<Plot>;
  relayout(target: Element, changes: object): Promise<Plot>;
  purge(target: Element): void;
}

export interface Plot extends HTMLElement {
  on(event: "plotly_click", listener: (event: { points: { customdata?: string }[] }) => void): void;
  removeAllListeners(event: string): void;
}

declare global {
  var Plotly: Plotly;
}
