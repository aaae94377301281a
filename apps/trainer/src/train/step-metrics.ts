import { type Device, fill, Resource, type Stateful, type Tensor } from '@warpline/cuda-core';
import { recordMetrics } from '../native.ts';

/** The most steps that may run between two drains. */
export const RING_STEPS = 25;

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

/** One step's figures. `returnBin` is the sum of the horizons' losses. */
export type StepValues = Readonly<Record<MetricName | 'returnBin', number>>;

/** The device scalars that a step writes, and the ring buffer that keeps them until the host reads them. */
export class StepMetrics extends Resource implements Stateful {
  readonly #values: Tensor<'f32'>;
  readonly #ring: Tensor<'f32'>;
  readonly #cursor: Tensor<'u32'>;

  constructor(device: Device, horizons: number) {
    super();
    this.#values = this.own(device.tensor('f32', [SCALARS.length + horizons]));
    this.#ring = this.own(device.tensor('f32', [RING_STEPS, this.#values.size]));
    this.#cursor = this.own(device.tensor('u32', [1]));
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

  /** Enqueues a copy of the figures into the ring. */
  record(): void {
    recordMetrics({ gauges: this.#values, ring: this.#ring, cursor: this.#cursor });
  }

  /** The figures of the `steps` steps since the last drain. */
  async drain(steps: number): Promise<StepValues[]> {
    fill(this.#cursor, 0);
    const ring = await this.#ring.read();
    const width = this.#values.size;
    return Array.from({ length: steps }, (_, step) => {
      const row = ring.subarray(step * width, (step + 1) * width);
      const returnBin = row.subarray(SCALARS.length).reduce((total, loss) => total + loss);
      return {
        ...Object.fromEntries(SCALARS.map((name, index) => [name, row[index]])),
        returnBin,
      } as StepValues;
    });
  }

  state(): Record<string, Tensor> {
    return { values: this.#values };
  }

  #at(index: number): Tensor<'f32'> {
    return this.#values.rows(index, index + 1);
  }
}
