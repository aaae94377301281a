// Loads snapshots by parsing the files again, for data whose drafts did not fit on the device.
import type { TypedArray } from '@warpline/cuda-core';
import type { PassOptions, SnapshotChunk, Survey } from '@warpline/order-book';
import { ChunkNotes } from './chunk-notes.ts';
import type { ChunkWriter } from './chunk-writer.ts';
import { filledNames, type RawName } from './raw-columns.ts';

function valuesOf(chunk: SnapshotChunk, name: RawName, from: number, to: number): TypedArray {
  const width = chunk[name].length / chunk.count;
  return chunk[name].subarray(from * width, to * width);
}

/** Gives a writer the snapshots of every series, and returns each series' notes. */
export async function readAgain(
  survey: Survey,
  writer: ChunkWriter,
  reading?: PassOptions,
): Promise<ChunkNotes[]> {
  const names = filledNames(survey.extraColumns.length);
  const notes = survey.series.map(() => new ChunkNotes());
  /** The latest snapshot of each series that has begun and not ended. */
  const latest = new Map<number, TypedArray[]>();
  for await (const chunk of survey.chunks({ ...reading, reuse: true })) {
    const series = survey.series[chunk.series];
    const copyOfRow = (row: number): TypedArray[] =>
      names.map((name) => valuesOf(chunk, name, row, row + 1).slice());
    notes[series.id].add(chunk);
    for (let from = 0; from < chunk.count; from += writer.rows) {
      const to = Math.min(from + writer.rows, chunk.count);
      const before = latest.get(series.id) ?? copyOfRow(0);
      await writer.keepUp(reading?.signal);
      for (const [column, name] of names.entries()) {
        writer.staged[name].rows(0, 1).write(before[column]);
        writer.staged[name].rows(1, 1 + to - from).write(valuesOf(chunk, name, from, to));
      }
      writer.compute(series, chunk.offset + from, to - from);
      if (chunk.offset + to < series.snapshots) latest.set(series.id, copyOfRow(to - 1));
      else latest.delete(series.id);
    }
  }
  return notes;
}
