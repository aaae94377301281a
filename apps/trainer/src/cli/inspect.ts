import {
  DROP_REASONS,
  formatTime,
  type Inspection,
  inspect as inspectFiles,
  printable,
} from '@warpline/order-book';
import { readConfigFile, resolveConfig } from '../config/load.ts';
import { clock, count, plural, UNKNOWN } from '../format.ts';
import { jsonText, print, table } from '../report/terminal/text.ts';
import { flagLayer, type SelectionFlags } from './flags.ts';
import { skipOwnFiles, withoutOwnFiles } from './own-files.ts';
import type { Session } from './session.ts';

interface InspectFlags extends SelectionFlags {
  readonly json?: boolean;
  readonly config?: string;
}

function when(time: string | null): string {
  return time === null ? UNKNOWN : clock(formatTime(time));
}

function describeFile({
  name,
  format,
  rows,
  snapshots,
  books,
  dropped,
  copyOf,
  extraColumns,
  notes,
}: Inspection['files'][number]): string[] {
  if (copyOf)
    return [`${printable(name)}\nthe same rows as ${printable(copyOf)}, which is read in its place`];
  const heading = `${printable(name)}\n${format}: ${plural(rows, 'row')}, which give ${plural(snapshots, 'snapshot')}`;
  const extra = extraColumns.length > 0 ? [`Extra numeric columns: ${extraColumns.join(', ')}`] : [];
  const bookTable = table(
    ['Book', 'Rows', 'Snapshots', 'Series', 'Tick', 'From (UTC)', 'To (UTC)', 'Left out'],
    books.map((book) => [
      book.name,
      ...[book.rows, book.snapshots, book.series].map(count),
      book.tick ?? UNKNOWN,
      when(book.firstTime),
      when(book.lastTime),
      book.leftOut ?? 'no',
    ]),
  );
  const drops = (Object.keys(dropped) as (keyof typeof dropped)[])
    .filter((reason) => dropped[reason] > 0)
    .map((reason) => [DROP_REASONS[reason], count(dropped[reason])]);
  return [
    [heading, ...[...notes, ...extra].map(printable)].join('\n'),
    bookTable,
    drops.length > 0 ? table(['Dropped', 'Rows'], drops) : 'No row would be dropped.',
  ];
}

function describe({ files, trades, skipped, overlaps }: Inspection): string[] {
  return [
    ...files.flatMap(describeFile),
    ...trades.map(
      ({ name, rows, merged }) =>
        `${printable(name)}\n${plural(rows, 'trade')}, of which ${count(merged)} would be merged into the books`,
    ),
    ...skipped.map(({ name, reason }) => `Skipped ${printable(name)}: ${reason}`),
    ...overlaps.map(
      ({ files: [a, b], book, from, to }) =>
        `${printable(a)} and ${printable(b)} both hold ${book} from ${when(from)} to ${when(to)}. Train on one of them.`,
    ),
  ];
}

/** `warpline inspect`. */
export async function inspect(
  files: readonly string[],
  flags: InspectFlags,
  session: Session,
): Promise<void> {
  const base = flags.config === undefined ? [] : [await readConfigFile(flags.config)];
  const { data, table: tableOptions } = resolveConfig([...base, flagLayer(files, flags)]);
  const { progress, signal } = session;
  const inspection = await inspectFiles(await withoutOwnFiles(files), {
    symbols: data.symbols,
    from: data.from,
    to: data.to,
    table: tableOptions,
    pauseMinutes: data.pauseMinutes,
    minSeriesSnapshots: data.warmup + 1,
    skip: skipOwnFiles,
    signal,
    onProgress: progress.reading,
  });
  progress.clear();
  if (flags.json) process.stdout.write(jsonText(inspection));
  else print(...describe(inspection));
}
