import { printable } from '@warpline/order-book';
import Table from 'cli-table3';

/** Spells out control characters, so that a name from a file cannot drive the terminal. Line ends are kept. */
export function printableLines(text: string): string {
  return text.split('\n').map(printable).join('\n');
}

/** Indented JSON in which every control character is escaped, so that it is safe to show. */
export function jsonText(value: unknown): string {
  const escaped = (control: string): string => `\\u${control.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return `${JSON.stringify(value, null, 2).replace(/[\x7f-\x9f\p{Bidi_Control}]/gu, escaped)}\n`;
}

/** Writes a result to stdout, as paragraphs. */
export function print(...paragraphs: readonly string[]): void {
  process.stdout.write(`${printableLines(paragraphs.join('\n\n'))}\n`);
}

const EDGES = ['top', 'bottom'].flatMap((edge) => [edge, `${edge}-mid`, `${edge}-left`, `${edge}-right`]);
const BORDERS = [...EDGES, 'left', 'left-mid', 'mid', 'mid-mid', 'right', 'right-mid'];

/** Lines rows up under their headings: the first column to the left, the figures after it to the right. */
export function table(head: readonly string[], rows: readonly (readonly (string | number)[])[]): string {
  const layout = new Table({
    head: [...head],
    chars: { ...Object.fromEntries(BORDERS.map((border) => [border, ''])), middle: '  ' },
    style: { head: [], border: [], 'padding-left': 0, 'padding-right': 0 },
    colAligns: head.map((_, column) => (column === 0 ? 'left' : 'right')),
  });
  for (const row of rows) layout.push(row.map((cell) => printable(String(cell))));
  return layout.toString();
}
