import { type Device, fill, Resource, type Stateful, type Tensor } from '@warpline/cuda-core';
import { rowwise } from '@warpline/kernel';
import { cached } from '../kernel-cache.ts';

/** The most steps that may run between two drains. */
export const KEPT_STEPS = 25;

const record = rowwise(({ history, value }: { history: number[]; value: number }) => {
  return { history: [...history.slice(1), value] };
}, cached('record'));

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

/** One step's figures. `returnBin` is the sum of the horizons' losses, and `side` that of the two side losses. */
export type StepValues = Readonly<Record<MetricName | 'returnBin' | 'side', number>>;

/** The device scalars that a step writes, and their latest values, which are kept until the host reads them. */
export class StepMetrics extends Resource implements Stateful {
  readonly #values: Tensor<'f32'>;
  /** A row for each figure, with its newest value last. */
  readonly #history: Tensor<'f32'>;

  constructor(
    device: Device,
    private readonly horizons: number,
    hasSide: boolean,
  ) {
    super();
    this.#values = this.own(device.tensor('f32', [SCALARS.length + horizons + (hasSide ? 2 : 0)]));
    this.#history = this.own(device.tensor('f32', [this.#values.size, KEPT_STEPS]));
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
    record({ history: this.#history, value: this.#values }, { history: this.#history });
  }

  /** The figures of the last `steps` steps. */
  async drain(steps: number): Promise<StepValues[]> {
    const history = await this.#history.read();
    return Array.from({ length: steps }, (_, step) => {
      const values = { returnBin: 0, side: 0 } as Record<keyof StepValues, number>;
      for (let figure = 0; figure < this.#values.size; figure++) {
        const value = history[(figure + 1) * KEPT_STEPS - steps + step];
        if (figure < SCALARS.length) values[SCALARS[figure]] = value;
        else values[figure < SCALARS.length + this.horizons ? 'returnBin' : 'side'] += value;
      }
      return values;
    });
  }

  state(): Record<string, Tensor> {
    return { values: this.#values };
  }

  #at(index: number): Tensor<'f32'> {
    return this.#values.rows(index, index + 1);
  }
}
