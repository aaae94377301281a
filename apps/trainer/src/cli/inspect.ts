import {
  DROP_REASONS,
  type Dropped,
  formatTime,
  type InspectedFile,
  type Inspection,
  inspect as inspectFiles,
  printable,
} from '@warpline/order-book';
import { readConfigFile, resolveConfig } from '../config/load.ts';
import { warmupRows } from '../config/schema.ts';
import { UsageError } from '../errors.ts';
import { clock, count, plural, UNKNOWN } from '../format.ts';
import { jsonText, print, table } from '../report/terminal/text.ts';
import { flagLayer, type SelectionFlags } from './flags.ts';
import { skipOwnFiles, withoutOwnFiles } from './own-files.ts';
import type { Session } from './session.ts';

interface InspectFlags extends SelectionFlags {
  readonly json?: boolean;
  readonly config?: string;
}

/** More files than this are summed up. */
const MAX_DETAILED = 5;
const MAX_LISTED = 20;
/** The reasons to drop a row that point at its file. The others are routine, or concern a whole book. */
const FAULTS = (Object.keys(DROP_REASONS) as (keyof Dropped)[]).filter(
  (reason) => !['unselected', 'merged', 'leftOut'].includes(reason),
);

function when(time: string | null): string {
  return time === null ? UNKNOWN : clock(formatTime(time));
}

function describeCounts({ books, dropped }: Pick<InspectedFile, 'books' | 'dropped'>): string[] {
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
  return [bookTable, drops.length > 0 ? table(['Dropped', 'Rows'], drops) : 'No row would be dropped.'];
}

function describeRows({ rows, snapshots }: Pick<InspectedFile, 'rows' | 'snapshots'>): string {
  return `${plural(rows, 'row')}, which give ${plural(snapshots, 'snapshot')}`;
}

function notesOf({ notes, extraColumns }: InspectedFile): string[] {
  const extra = extraColumns.length > 0 ? [`Extra numeric columns: ${extraColumns.join(', ')}`] : [];
  return [...notes, ...extra].map(printable);
}

function describeFile(file: InspectedFile): string[] {
  const { name, format, copyOf } = file;
  if (copyOf)
    return [`${printable(name)}\nthe same rows as ${printable(copyOf)}, which is read in its place`];
  const heading = [printable(name), `${format}: ${describeRows(file)}`, ...notesOf(file)];
  return [heading.join('\n'), ...describeCounts(file)];
}

/** One paragraph of the first few lines, or none. */
function firstFew(lines: string[]): string[] {
  const more = lines.length - MAX_LISTED;
  const rest = more > 0 ? [`… and ${count(more)} more, which --json lists`] : [];
  return lines.length > 0 ? [[...lines.slice(0, MAX_LISTED), ...rest].join('\n')] : [];
}

/** Describes the first file of each format and set of columns. */
function describeLayouts(files: InspectedFile[]): string[] {
  const layouts = new Map<string, { first: InspectedFile; others: number }>();
  for (const file of files) {
    // A table's first note names its columns, and the next is about its own first row.
    const key = JSON.stringify([file.format, file.notes[0], file.extraColumns]);
    const layout = layouts.get(key) ?? { first: file, others: -1 };
    layout.others++;
    layouts.set(key, layout);
  }
  return firstFew(
    [...layouts.values()].map(({ first, others }) => {
      const alike = others > 0 ? ` and ${plural(others, 'file')} like it` : '';
      return [`${printable(first.name)}${alike}: ${first.format}`, ...notesOf(first)].join('\n');
    }),
  );
}

/** Lists the files that are empty or lose rows to a fault, those that lose the most first. */
function describeLosses(files: InspectedFile[]): string[] {
  const losses = files
    .map((file) => ({ file, lost: FAULTS.reduce((sum, reason) => sum + file.dropped[reason], 0) }))
    .filter(({ file, lost }) => lost > 0 || file.rows === 0)
    .sort((a, b) => b.lost - a.lost);
  return firstFew(
    losses.map(({ file: { name, rows, dropped }, lost }) => {
      if (rows === 0) return `${printable(name)} has no rows`;
      const causes = FAULTS.filter((reason) => dropped[reason] > 0).map(
        (reason) => `${DROP_REASONS[reason]} (${count(dropped[reason])})`,
      );
      return `${printable(name)} loses ${count(lost)} of ${plural(rows, 'row')}: ${causes.join('; ')}`;
    }),
  );
}

function summarizeFiles(files: InspectedFile[]): string[] {
  const originals = files.filter(({ copyOf }) => !copyOf);
  const copies = files.flatMap(({ name, copyOf }) =>
    copyOf ? `Skipped ${printable(name)}: the same rows as ${printable(copyOf)}` : [],
  );
  return [...describeLayouts(originals), ...describeLosses(originals), ...firstFew(copies)];
}

function describeTotal(total: Inspection['total']): string[] {
  const { files, series, firstTime, lastTime } = total;
  const span = firstTime === null ? '' : `, from ${when(firstTime)} to ${when(lastTime)} UTC`;
  const heading = `Total of ${plural(files, 'file')}\n${describeRows(total)} in ${count(series)} series${span}`;
  return [heading, ...describeCounts(total)];
}

function describe({ files, trades, skipped, overlaps, warnings, total }: Inspection): string[] {
  return [
    ...(files.length > MAX_DETAILED ? summarizeFiles(files) : files.flatMap(describeFile)),
    ...firstFew(
      trades.map(
        ({ name, rows, merged }) =>
          `${printable(name)}: ${plural(rows, 'trade')}, of which ${count(merged)} would be merged into the books`,
      ),
    ),
    ...firstFew(skipped.map(({ name, reason }) => `Skipped ${printable(name)}: ${reason}`)),
    ...(total.files > 1 || files.length > MAX_DETAILED ? describeTotal(total) : []),
    ...firstFew(warnings.map((warning) => `Warning: ${warning}`)),
    ...firstFew(
      overlaps.map(
        ({ files: [a, b], book, from, to }) =>
          `${printable(a)} and ${printable(b)} both hold ${book} from ${when(from)} to ${when(to)}.`,
      ),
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
  const config = resolveConfig([...base, flagLayer(files, flags)]);
  const { data, table: tableOptions } = config;
  const { progress, signal } = session;
  const inspection = await inspectFiles(await withoutOwnFiles(files), {
    symbols: data.symbols,
    from: data.from,
    to: data.to,
    table: tableOptions,
    pauseMinutes: data.pauseMinutes,
    minSeriesSnapshots: data.warmup + 1,
    openingSnapshots: warmupRows(config) + 1,
    skip: skipOwnFiles,
    signal,
    onProgress: progress.reading,
  });
  progress.clear();
  if (flags.json) process.stdout.write(jsonText(inspection));
  else print(...describe(inspection));
  if (inspection.overlaps.length > 0)
    throw new UsageError('Some files overlap, so they cannot be used together. Leave out one of each pair.');
}
