import { ArgumentError, expectArray, expectInteger, expectOptions } from '@warpline/cuda-core';
import type { DataSet } from './data-set.ts';

/** Rows that windows may use: from `from` up to, but not including, `to`. */
export interface Range {
  /** Without it, rows count through the whole data set, and the range is cut at the end of each series. */
  readonly series?: number;
  /** 0 by default. */
  readonly from?: number;
  /** The end by default. */
  readonly to?: number;
}

/** @internal Rows of one series, counted through the whole data set. */
export interface Stretch {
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

function cutAtSeriesEnds(label: string, data: DataSet, range: Range): Stretch[] {
  const { series } = expectOptions(label, range, ['series', 'from', 'to']);
  if (series !== undefined) expectInteger(`${label}.series`, series, { min: 0, below: data.lengths.length });
  const length = series === undefined ? data.rows : data.lengths[series];
  const start = data.starts[series ?? 0];
  const { from = 0, to = length } = range;
  expectInteger(`${label}.from`, from, { min: 0, max: length });
  expectInteger(`${label}.to`, to, { min: from, max: length });
  const stretches: Stretch[] = [];
  for (let row = start + from; row < start + to; ) {
    const owner = seriesAt(data, row);
    const end = Math.min(start + to, data.starts[owner + 1]);
    stretches.push({ series: owner, from: row, to: end });
    row = end;
  }
  return stretches;
}

/** @internal In order of rows, so that the order of the ranges changes no draw. Empty ones are dropped. */
export function toStretches(label: string, data: DataSet, ranges: readonly Range[]): Stretch[] {
  const stretches = expectArray(label, ranges, '{ series, from, to }')
    .flatMap((range, index) => cutAtSeriesEnds(`${label}[${index}]`, data, range))
    .sort((a, b) => a.from - b.from);
  const overlapping = stretches.find(({ from }, index) => index > 0 && from < stretches[index - 1].to);
  if (overlapping) {
    const { series, from } = overlapping;
    throw new ArgumentError(`${label} overlap, at row ${from - data.starts[series]} of series ${series}`);
  }
  return stretches;
}
