import { ArgumentError, expectArray, expectInteger, expectOptions } from '@warpline/cuda-core';
import type { DataSet } from './data-set.ts';

/** Rows that windows may use: from `from` up to, but not including, `to`. */
export interface Range {
  /**
   * The series. If it is omitted, rows count from the start of the data set, and the range is split at the
   * end of each series.
   */
  readonly series?: number;
  /** The first row. The default is 0. */
  readonly from?: number;
  /** The row after the last. The default is the end of the series or data set. */
  readonly to?: number;
}

/** @internal A range within one series, with rows counted from the start of the data set. */
export interface SeriesRange {
  readonly series: number;
  readonly from: number;
  readonly to: number;
}

function seriesAt({ starts }: DataSet, row: number): number {
  let [low, high] = [0, starts.length - 1];
  while (high - low > 1) {
    const middle = (low + high) >>> 1;
    if (starts[middle] <= row) low = middle;
    else high = middle;
  }
  return low;
}

function splitAtSeriesEnds(label: string, data: DataSet, range: Range): SeriesRange[] {
  const { series } = expectOptions(label, range, ['series', 'from', 'to']);
  if (series !== undefined) expectInteger(`${label}.series`, series, { min: 0, below: data.lengths.length });
  const length = series === undefined ? data.rows : data.lengths[series];
  const start = data.starts[series ?? 0];
  const { from = 0, to = length } = range;
  expectInteger(`${label}.from`, from, { min: 0, max: length });
  expectInteger(`${label}.to`, to, { min: from, max: length });
  const seriesRanges: SeriesRange[] = [];
  for (let row = start + from; row < start + to; ) {
    const owner = seriesAt(data, row);
    const end = Math.min(start + to, data.starts[owner + 1]);
    seriesRanges.push({ series: owner, from: row, to: end });
    row = end;
  }
  return seriesRanges;
}

/** @internal Sorts the ranges by row, so that their order does not affect the draws, and drops empty ones. */
export function toSeriesRanges(label: string, data: DataSet, ranges: readonly Range[]): SeriesRange[] {
  const seriesRanges = expectArray(label, ranges, '{ series, from, to }')
    .flatMap((range, index) => splitAtSeriesEnds(`${label}[${index}]`, data, range))
    .sort((a, b) => a.from - b.from);
  const overlapping = seriesRanges.find(({ from }, index) => index > 0 && from < seriesRanges[index - 1].to);
  if (overlapping) {
    const { series, from } = overlapping;
    throw new ArgumentError(`${label} overlap, at row ${from - data.starts[series]} of series ${series}`);
  }
  return seriesRanges;
}
