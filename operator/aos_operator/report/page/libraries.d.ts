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

export interface DataTableClass {
  new (target: HTMLElement, options: object): DataTable;
  type(name: string, definition: { order: Record<"asc" | "desc", (a: string, b: string) => number> }): void;
}

export interface DataTable {
  clear(): DataTable;
  draw(paging?: boolean | "page"): DataTable;
  on(event: "draw", listener: () => void): void;
  order(): [column: number, direction: string][];
  page(): number;
  page(index: number): DataTable;
  rows: { add(rows: unknown[]): DataTable };
  search: { fixed<Row>(name: string, matches: ((text: string, row: Row) => boolean) | null): void };
  table(): { container(): HTMLElement };
}

declare global {
  var Plotly: Plotly;
}
