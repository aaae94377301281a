import { printable } from '@warpline/order-book';
import { stringify } from 'csv-stringify/sync';

/** Keeps text from acting on whatever shows it: a spreadsheet would run a formula, and a terminal a control character. */
function asText(text: string): string {
  const shown = printable(text);
  return /^\s*[=+\-@]/.test(shown) ? `'${shown}` : shown;
}

/** Cells as a line of CSV, with no line end. */
export function csvLine(cells: readonly (string | number | null)[]): string {
  // Spreadsheets in some locales split on semicolons too.
  return stringify([cells], { eof: false, cast: { string: asText }, quoted_match: ';' });
}
