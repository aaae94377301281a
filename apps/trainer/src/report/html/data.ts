import { DROP_REASONS, LEFT_OUT_REASONS } from '@warpline/order-book';
import { count, percent, plural } from '../../format.ts';
import type { DataDescription } from '../../store/formats.ts';
import { html, type Markup, panel, table } from './markup.ts';

/** What was read, and what was dropped from it and why. */
export function renderData(data: DataDescription): Markup {
  const { rows, snapshots, dropped, files, trades = [], books, leftOut, skipped } = data;
  const reasons = (Object.keys(dropped) as (keyof typeof dropped)[]).filter((reason) => dropped[reason] > 0);
  const share = (part: number): string[] => [count(part), percent(part / rows)];
  const fates = table(
    ['Rows', 'Count', 'Share'],
    [
      ['Kept as snapshots', ...share(snapshots)],
      ...reasons.map((reason) => [`Dropped: ${DROP_REASONS[reason]}`, ...share(dropped[reason])]),
    ],
  );
  const words = (camelCase: string): string => camelCase.replace(/[A-Z]/g, ' $&').toLowerCase();
  const bookReasons = reasons.filter((reason) => books.some((book) => book.dropped[reason] > 0));
  const kept = table(
    ['Book', 'Tick', 'Rows', 'Snapshots', ...bookReasons.map((reason) => `Dropped: ${words(reason)}`)],
    books.map((book) => [
      book.name,
      book.tick,
      ...[book.rows, book.snapshots, ...bookReasons.map((reason) => book.dropped[reason])].map(count),
    ]),
  );
  const unused = table(
    ['Book left out', 'Rows', 'Why'],
    leftOut.map((book) => [book.name, count(book.rows), LEFT_OUT_REASONS[book.reason]]),
  );
  const read = table(
    ['File', 'Format', 'Rows'],
    [
      ...files.map((file) => [file.name, file.format, count(file.rows)]),
      ...trades.map((file) => [
        file.name,
        `trades, of which ${count(file.merged)} were merged`,
        count(file.rows),
      ]),
      ...skipped.map((file) => [file.name, `skipped: ${file.reason}`, '']),
    ],
  );
  return html`<section id="data">
    <h2>Data</h2>
    ${fates}
    ${panel('Books', plural(books.length, 'book'), false, [kept, leftOut.length > 0 && unused])}
    ${panel('Files', plural(files.length, 'file'), false, read)}
  </section>`;
}
