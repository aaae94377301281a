// The columns that `predict` adds on request.
import { cast, Resource, type Tensor } from '@warpline/cuda-core';
import { rowIndex, rowwise, whole } from '@warpline/kernel';
import type { Series } from '@warpline/order-book';
import { lengthsOf, type Reach, rowAhead } from '../dataset/labels.ts';
import { seriesOf } from '../dataset/market.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import type { Rows } from '../dataset/spans.ts';
import { cached } from '../kernel-cache.ts';
import { firstWhere } from '../stats/search.ts';
import type { Batch, ColumnGroup } from '../table/table.ts';
import { type Ensemble, periodsOf } from './ensembles.ts';
import type { Extra } from './extra-names.ts';

type Numbers = readonly number[];

/** A group of columns, and how to get its values for some rows. */
export interface ColumnSource extends ColumnGroup {
  read(rows: Rows): Promise<Batch['values'][number]>;
}

const DTYPES = { f32: 'f32', f64: 'f64', integer: 'u32', boolean: 'u8' } as const;

interface Quoted {
  readonly offset: number;
  readonly from: number;
  readonly ends: Numbers;
  readonly quotes: readonly Numbers[];
  /** For each series: its reference price in steps, and its step as a whole number over a power of ten. */
  readonly steps: readonly Numbers[];
}

/** One division of whole numbers gives the double that is nearest to a decimal price, so that it prints as quoted. */
const inPrice = (steps: number, [, digits, power]: Numbers): number => (steps * digits) / power;

function stepsOf({ referencePrice, tick }: Series): number[] {
  const [mantissa, exponent] = tick.toExponential().split('e');
  const power = Number(`1e${Math.max(0, mantissa.replace('.', '').length - 1 - Number(exponent))}`);
  return [Math.round(referencePrice / tick), Math.round(tick * power), power];
}

const describeQuotes = rowwise(({ offset, from, ends, quotes, steps }: Quoted) => {
  const [[bid, ask], step] = [quotes[from + offset], steps[seriesOf(ends, from + offset)]];
  return { mid: inPrice(step[0] + (bid + ask) / 2, step), spread: inPrice(ask - bid, step) };
}, cached('describeQuotes'));

const measureMoves = rowwise((quoted: Quoted & Reach) => {
  const { ends, quotes, steps } = quoted;
  const row = quoted.from + quoted.offset;
  const series = seriesOf(ends, row);
  const later = rowAhead(quoted, row, ends[series]);
  if (later === ends[series]) return { move: Number.NaN };
  return {
    move: inPrice((quotes[later][0] + quotes[later][1] - quotes[row][0] - quotes[row][1]) / 2, steps[series]),
  };
}, cached('measureMoves'));

/** Each of `periods` has its first time, its fold, and the ends of that fold's training and validation periods. */
const describeFolds = rowwise(({ time, periods }: { time: number; periods: readonly Numbers[] }) => {
  const period = periods[firstWhere(1, periods.length, (later) => periods[later][0] > time) - 1];
  const isWithin = (column: number): boolean => time >= period[column] && time < period[column + 1];
  return { fold: period[1], training: isWithin(2) || isWithin(4) };
}, cached('describeFolds'));

/** Computes the extra columns on the device, a batch at a time. */
export class ExtraColumns extends Resource {
  readonly #steps: Tensor<'f64'>;
  readonly #periods: Tensor<'i64'>;

  constructor(
    private readonly snapshots: Snapshots,
    ensembles: readonly Ensemble[],
  ) {
    super();
    const { device, survey } = snapshots;
    const periods = periodsOf(ensembles).map(({ from, ensemble }) => {
      const { fold, split } = ensembles[ensemble][0].info;
      return [
        from,
        BigInt(fold),
        split.train.from,
        split.train.to,
        split.validation.from,
        split.validation.to,
      ];
    });
    this.#steps = this.own(
      device.from(Float64Array.from(survey.series.flatMap(stepsOf)), [survey.series.length, 3]),
    );
    this.#periods = this.own(
      device.from(BigInt64Array.from(periods.flat()), [periods.length, periods[0].length]),
    );
  }

  /** The columns that a name stands for. */
  source(extra: Extra): ColumnSource {
    const { horizons, featureSet, features, columns } = this.snapshots;
    const inFolds = ({ from, to }: Rows) => ({
      time: columns.times.rows(from, to),
      periods: whole(this.#periods),
    });
    switch (extra) {
      case 'mid':
      case 'spread':
        return this.#computed('f64', [extra], (rows, out) =>
          describeQuotes(this.#quoted(rows), { [extra]: out }),
        );
      case 'move':
        return this.#computed(
          'f64',
          horizons.map((horizon) => `move_${horizon}`),
          (rows, out) => {
            const inputs = { ...this.#quoted(rows), times: whole(columns.times) };
            for (const [at, horizon] of horizons.entries())
              measureMoves({ ...inputs, ...lengthsOf(horizon) }, { move: out.columns(at, at + 1) });
          },
        );
      case 'fold':
        return this.#computed('integer', ['fold'], (rows, fold) => describeFolds(inFolds(rows), { fold }));
      case 'training':
        return this.#computed('boolean', ['in_training'], (rows, training) =>
          describeFolds(inFolds(rows), { training }),
        );
      case 'features':
        return this.#computed(
          'f32',
          featureSet.names.map(({ name }) => `feature_${name}`),
          ({ from, to }, out) => {
            for (const [block, { first, mirrors }] of featureSet.blocks.entries())
              cast(
                features[block].rows(from, to).columns(0, mirrors.length),
                out.columns(first, first + mirrors.length),
              );
          },
        );
    }
  }

  #quoted({ from }: Rows): Parameters<typeof describeQuotes>[0] {
    const { ends, columns } = this.snapshots;
    return {
      offset: rowIndex,
      from,
      ends: whole(ends),
      quotes: whole(columns.quotes),
      steps: whole(this.#steps),
    };
  }

  #computed(
    type: keyof typeof DTYPES,
    names: readonly string[],
    compute: (rows: Rows, out: Tensor) => void,
  ): ColumnSource {
    return {
      type,
      names,
      read: async (rows) => {
        using out = this.snapshots.device.tensor(DTYPES[type], [rows.to - rows.from, names.length]);
        compute(rows, out);
        return await out.read();
      },
    };
  }
}
