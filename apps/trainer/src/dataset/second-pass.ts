// Loads snapshots by parsing the files again, for data whose drafts did not fit on the device.
import type { TypedArray } from '@warpline/cuda-core';
import type { PassOptions, Survey } from '@warpline/order-book';
import { BLOCK_ROWS } from '../features/recurrences.ts';
import { sum } from '../stats/describe.ts';
import { joinArrays } from './arrays.ts';
import { ChunkNotes } from './chunk-notes.ts';
import type { ChunkWriter } from './chunk-writer.ts';
import { filledNames } from './raw-columns.ts';

/** Consecutive snapshots. */
interface Part {
  readonly count: number;
  readonly columns: readonly TypedArray[];
}

function cut({ count, columns }: Part, from: number, to: number): Part {
  const rowsOf = (all: TypedArray): TypedArray =>
    all.subarray((from * all.length) / count, (to * all.length) / count);
  return { count: to - from, columns: columns.map(rowsOf) };
}

/** Some of the rows of parts that lie end to end. */
function select(parts: readonly Part[], from: number, to: number): Part[] {
  let end = 0;
  return parts.flatMap((part) => {
    const start = end;
    end += part.count;
    return start < to && end > from
      ? cut(part, Math.max(from, start) - start, Math.min(to, end) - start)
      : [];
  });
}

function copyOf(parts: readonly Part[]): Part {
  const columns = parts[0].columns.map((like, at) => {
    const pieces = parts.map((part) => part.columns[at] as Int32Array);
    return joinArrays(like.constructor as Int32ArrayConstructor, pieces).slice();
  });
  return { count: sum(parts.map(({ count }) => count)), columns };
}

/** Gives a writer the snapshots of every series, and returns each series' notes. */
export async function readAgain(
  survey: Survey,
  writer: ChunkWriter,
  reading?: PassOptions,
): Promise<ChunkNotes[]> {
  const names = filledNames(survey.extraColumns.length);
  const notes = survey.series.map(() => new ChunkNotes());
  /** For each series that has begun and not ended: its last snapshot that was computed, and any after it. */
  const held = new Map<number, Part>();
  for await (const chunk of survey.chunks({ ...reading, reuse: true })) {
    const series = survey.series[chunk.series];
    notes[series.id].add(chunk);
    const fresh = { count: chunk.count, columns: names.map((name) => chunk[name]) };
    const parts = [held.get(series.id) ?? cut(fresh, 0, 1), fresh];
    const [first, end] = [chunk.offset + 1 - parts[0].count, chunk.offset + chunk.count];
    const last = end === series.snapshots ? end : end - (end % BLOCK_ROWS);
    for (let offset = first; offset < last; offset += writer.rows) {
      const count = Math.min(writer.rows, last - offset);
      await writer.keepUp(reading?.signal);
      let row = 0;
      for (const part of select(parts, offset - first, offset - first + count + 1)) {
        for (const [at, name] of names.entries())
          writer.staged[name].rows(row, row + part.count).write(part.columns[at]);
        row += part.count;
      }
      writer.compute([{ series, offset, count }]);
    }
    if (end < series.snapshots) held.set(series.id, copyOf(select(parts, last - first, end - first + 1)));
    else held.delete(series.id);
  }
  return notes;
}
