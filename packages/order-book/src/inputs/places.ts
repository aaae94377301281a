// Finds the line of a row that has a fault. Batches cross threads without their lines, so the file is read again, which
// costs sound data nothing.
import { formatCount, InputError, type InputLocation } from '../errors.ts';
import { batchesOf, type RowBatch, type RowSource, rowPlaces } from '../rows.ts';

/** An error in a source's row with this number, counted from 1. */
export class RowError extends InputError {
  readonly #row: number;

  constructor(reason: string, file: string, row: number) {
    super(reason, { file, place: `row ${formatCount(row)}` });
    this.#row = row;
  }

  /** Gives such an error its line, if the source has lines. Any other error is returned as it is. */
  static async withLine(error: unknown, source: RowSource, signal?: AbortSignal): Promise<unknown> {
    if (!(error instanceof RowError) || ['dbn', 'rows'].includes(source.format)) return error;
    const location = await findRow(source, (_, __, number) => number >= error.#row, signal);
    return location ? new InputError(error.reason, location) : error;
  }
}

/** Where the first row that `matches` is. `number` counts the file's rows from 1. */
export async function findRow(
  source: RowSource,
  matches: (batch: RowBatch, row: number, number: number) => boolean,
  signal?: AbortSignal,
): Promise<InputLocation | undefined> {
  let number = 0;
  for await (const batch of batchesOf(source, signal)) {
    for (let row = 0; row < batch.count; row++) {
      number += batch.fileRows?.[row] ?? 1;
      if (!matches(batch, row, number)) continue;
      const note = batch.fileRows ? ' (not counting headers and empty lines)' : '';
      return { file: source.name, place: rowPlaces.get(batch)?.(row) ?? `row ${formatCount(number)}${note}` };
    }
  }
  return undefined;
}
