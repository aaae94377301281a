import { DROP_REASONS, formatTime, type Inspection, inspect as inspectFiles } from '@warpline/order-book';
import { configSchema } from '../config/schema.ts';
import { clock, count, plural, UNKNOWN } from '../format.ts';
import { print, table } from '../report/terminal/text.ts';
import type { SelectionFlags } from './flags.ts';
import type { Session } from './program.ts';

interface InspectFlags extends SelectionFlags {
  readonly json?: boolean;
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
}: Inspection['files'][number]): string[] {
  if (copyOf) return [`${name}\nthe same rows as ${copyOf}, which is read in its place`];
  const heading = `${name}\n${format}: ${plural(rows, 'row')}, which give ${plural(snapshots, 'snapshot')}`;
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
    heading,
    bookTable,
    drops.length > 0 ? table(['Dropped', 'Rows'], drops) : 'No row would be dropped.',
  ];
}

function describe({ files, skipped, overlaps }: Inspection): string[] {
  return [
    ...files.flatMap(describeFile),
    ...skipped.map(({ name, reason }) => `Skipped ${name}: ${reason}`),
    ...overlaps.map(
      ({ files: [a, b], book, from, to }) =>
        `${a} and ${b} both hold ${book} from ${when(from)} to ${when(to)}. Train on one of them.`,
    ),
  ];
}

/** `warpline inspect`. */
export async function inspect(
  files: readonly string[],
  flags: InspectFlags,
  session: Session,
): Promise<void> {
  const { warmup } = configSchema.parse({}).data;
  const { progress, signal } = session;
  const inspection = await inspectFiles(files, {
    symbols: flags.symbol,
    from: flags.from,
    to: flags.to,
    minSeriesSnapshots: warmup + 1,
    signal,
    onProgress: progress.reading,
  });
  progress.clear();
  if (flags.json) process.stdout.write(`${JSON.stringify(inspection, null, 2)}\n`);
  else print(...describe(inspection));
}
