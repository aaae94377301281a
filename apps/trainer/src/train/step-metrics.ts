import { type Device, fill, Resource, type Stateful, type Tensor } from '@warpline/cuda-core';
import { rowIndex, rowwise, whole } from '@warpline/kernel';
import { cached } from '../kernel-cache.ts';

/** The most steps that may run between two readings. */
export const KEPT_STEPS = 100;

// Each figure has a ring of entries. An entry counts down the steps until its turn, so the ring needs no shared cursor.
const record = rowwise(
  ({ entry: [held, wait], index, values }: { entry: number[]; index: number; values: number[] }) => {
    return {
      entry: wait === 0 ? [values[Math.floor(index / KEPT_STEPS)], KEPT_STEPS - 1] : [held, wait - 1],
    };
  },
  cached('record'),
);

const SCALARS = [
  'direction',
  'profitable',
  'size',
  'smoothness',
  'tdLoss',
  'qGap',
  'deadUnits',
  'nonFiniteForecasts',
  'nonFiniteValues',
  'health',
] as const;

/** One of the figures that each step leaves. */
export type MetricName = (typeof SCALARS)[number];

/** The sums of some steps' figures. `returnBin` is the sum of the horizons' losses, and `side` that of the two side losses. */
export type StepValues = Readonly<Record<MetricName | 'returnBin' | 'side', number>>;

/** Sums the figures of `count` steps, the last of which was `ago` steps before the latest. */
export type RecentSteps = (count: number, ago?: number) => StepValues;

/** The device scalars that a step writes, and their latest values, which are kept until the host reads them. */
export class StepMetrics extends Resource implements Stateful {
  readonly #values: Tensor<'f32'>;
  readonly #history: Tensor<'f32'>;

  constructor(
    device: Device,
    private readonly horizons: number,
    hasSide: boolean,
  ) {
    super();
    this.#values = this.own(device.tensor('f32', [SCALARS.length + horizons + (hasSide ? 2 : 0)]));
    const entries = new Float32Array(2 * this.#values.size * KEPT_STEPS).map(
      (_, at) => (at % 2) * ((at >> 1) % KEPT_STEPS),
    );
    this.#history = this.own(device.from(entries, [entries.length / 2, 2]));
    fill(this.of('health'), 1);
  }

  /** Where a figure is written. */
  of(name: MetricName): Tensor<'f32'> {
    return this.#at(SCALARS.indexOf(name));
  }

  /** Where a horizon's loss on its return bins is written. */
  returnBin(horizon: number): Tensor<'f32'> {
    return this.#at(SCALARS.length + horizon);
  }

  /** Where the loss of direction (0) or of size (1) at the side horizons is written. */
  side(part: number): Tensor<'f32'> {
    return this.#at(SCALARS.length + this.horizons + part);
  }

  /** Enqueues a copy of the figures into their history. */
  record(): void {
    record({ entry: this.#history, index: rowIndex, values: whole(this.#values) }, { entry: this.#history });
  }

  /** The figures of the last `KEPT_STEPS` steps. */
  async read(): Promise<RecentSteps> {
    const history = await this.#history.read();
    const latest = KEPT_STEPS - 1 - history[1];
    return (count, ago = 0) => {
      const values = { returnBin: 0, side: 0 } as Record<keyof StepValues, number>;
      for (let figure = 0; figure < this.#values.size; figure++) {
        let total = 0;
        for (let back = ago + count - 1; back >= ago; back--)
          total += history[2 * (figure * KEPT_STEPS + ((latest - back + KEPT_STEPS) % KEPT_STEPS))];
        if (figure < SCALARS.length) values[SCALARS[figure]] = total;
        else values[figure < SCALARS.length + this.horizons ? 'returnBin' : 'side'] += total;
      }
      return values;
    };
  }

  state(): Record<string, Tensor> {
    return { values: this.#values };
  }

  #at(index: number): Tensor<'f32'> {
    return this.#values.rows(index, index + 1);
  }
}
