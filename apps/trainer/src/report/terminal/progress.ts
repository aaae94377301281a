import { basename } from 'node:path';
import type { Progress as Reading } from '@warpline/order-book';
import { count } from '../../format.ts';
import { printableLines } from './text.ts';

const BAR_WIDTH = 24;
const REDRAW_MS = 100;
const LOG_MS = 2000;
const CLEAR_LINE = '\r\x1b[K';

const VERBS = { survey: 'Surveying', read: 'Loading', inspect: 'Inspecting' };

/** Progress on stderr: one line redrawn in a terminal, and a line every few seconds in a log. */
export class Progress {
  private readonly stream = process.stderr;
  private shownAt = performance.now();

  /** Shows a line that stays. */
  say(text: string): void {
    this.clear();
    this.stream.write(`${printableLines(text)}\n`);
  }

  /** Shows a passing state, unless one was shown a moment ago. */
  update(text: string): void {
    const { isTTY, columns } = this.stream;
    if (performance.now() - this.shownAt < (isTTY ? REDRAW_MS : LOG_MS)) return;
    this.shownAt = performance.now();
    const line = printableLines(text).replaceAll('\n', ' ');
    this.stream.write(isTTY ? CLEAR_LINE + line.slice(0, (columns || 80) - 1) : `${line}\n`);
  }

  /** Shows a bar for a pass over the files. */
  readonly reading = ({ pass, file, rows, fraction }: Reading): void => {
    const bar = '#'.repeat(Math.round(fraction * BAR_WIDTH)).padEnd(BAR_WIDTH, '.');
    this.update(
      `${VERBS[pass]} [${bar}] ${Math.floor(100 * fraction)}%, ${count(rows)} rows, ${basename(file)}`,
    );
  };

  /** Takes the passing state off the screen. */
  clear(): void {
    if (this.stream.isTTY) this.stream.write(CLEAR_LINE);
  }
}
