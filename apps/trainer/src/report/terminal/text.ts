import Table from 'cli-table3';

/** Spells out control characters, so that a name from a file cannot drive the terminal. Line ends are kept. */
export function printable(text: string): string {
  return text.replace(
    /[^\P{Cc}\n]/gu,
    (control) => `\\x${control.charCodeAt(0).toString(16).padStart(2, '0')}`,
  );
}

/** Writes a result to stdout, as paragraphs. */
export function print(...paragraphs: readonly string[]): void {
  process.stdout.write(`${printable(paragraphs.join('\n\n'))}\n`);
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
  for (const row of rows) layout.push(row.map((cell) => printable(String(cell)).replaceAll('\n', ' ')));
  return layout.toString();
}
