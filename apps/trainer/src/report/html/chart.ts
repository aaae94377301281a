import { html, Markup } from './markup.ts';

/** One line of a chart. */
export interface Line {
  readonly label: string;
  /** Ascending. */
  readonly x: readonly number[];
  readonly y: readonly (number | null)[];
  /** A place in the palette, or grey for a line that is only a guide. */
  readonly colour: number | 'guide';
  readonly style?: 'dashed' | 'dots' | 'filled';
}

/** What the page's script draws. */
export interface Chart {
  /** `Time` is in seconds since the epoch, and shown in UTC. */
  readonly xLabel: 'Step' | 'Time' | 'Forecast';
  readonly lines: readonly Line[];
  /** Labelled upright rules. */
  readonly marks?: readonly { readonly x: number; readonly label: string }[];
  readonly yRange?: readonly [number, number];
}

/** A captioned place for a chart, which carries its own data. */
export function figure(title: string, note: string, chart: Chart): Markup {
  const round = (values: Line['y']): Line['y'] =>
    values.map((value) => value && Number(value.toPrecision(6)));
  const lines = chart.lines.map((line) => ({ ...line, y: round(line.y) }));
  // With no "<" in it, no text in the data can end its element.
  const json = JSON.stringify({ ...chart, lines }).replaceAll('<', '\\u003c');
  return html`<figure>
    <figcaption><strong>${title}</strong> ${note}</figcaption>
    <div class="chart"></div>
    <script type="application/json">${new Markup(json)}</script>
  </figure>`;
}
