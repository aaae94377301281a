import { Resource, type Tensor } from '@warpline/cuda-core';
import { regimeWeights } from '@warpline/losses';
import { LEVELS, type SnapshotChunk } from '@warpline/order-book';
import { addon } from '../native.ts';
import type { Snapshots } from './snapshots.ts';

const computeFeatures = addon.operation('computeFeatures');
const computeLabels = addon.operation('computeLabels');
const computeFills = addon.operation('computeFills');

/** The most snapshots in one of the order-book package's chunks. */
const CHUNK_ROWS = 16_384;

/** The f64 values that a series carries from one chunk to the next. */
export const CARRY_LENGTH: number = addon.constant('carryDoubles');

/** Turns chunks into features. Whole books pass through one chunk's worth of memory, and are not kept. */
class FeatureWriter extends Resource {
  readonly #snapshots: Snapshots;
  readonly #staged: Record<string, Tensor>;
  readonly #carries: Tensor<'f64'>;
  readonly #signals: Tensor<'f64'>;
  readonly #regimes: Tensor<'f32'>;

  constructor(snapshots: Snapshots) {
    super();
    const { device, survey } = snapshots;
    this.#snapshots = snapshots;
    this.#staged = {
      bidPrice: this.own(device.tensor('i32', [CHUNK_ROWS, LEVELS])),
      askPrice: this.own(device.tensor('i32', [CHUNK_ROWS, LEVELS])),
      bidSize: this.own(device.tensor('f32', [CHUNK_ROWS, LEVELS])),
      askSize: this.own(device.tensor('f32', [CHUNK_ROWS, LEVELS])),
      tradeVolume: this.own(device.tensor('f32', [CHUNK_ROWS])),
      isTrade: this.own(device.tensor('u8', [CHUNK_ROWS])),
    };
    this.#carries = this.own(device.tensor('f64', [survey.series.length, CARRY_LENGTH]));
    this.#signals = this.own(device.tensor('f64', [addon.constant('signals'), CHUNK_ROWS]));
    this.#regimes = this.own(device.tensor('f32', [CHUNK_ROWS, 3]));
  }

  write(chunk: SnapshotChunk): void {
    const { survey, columns, config } = this.#snapshots;
    const first = survey.series[chunk.series].start + chunk.offset;
    const place = <Column extends Tensor>(column: Column): Column =>
      column.rows(first, first + chunk.count) as Column;

    const books: Record<string, Tensor> = { time: place(columns.times) };
    for (const [name, staged] of Object.entries(this.#staged)) books[name] = staged.rows(0, chunk.count);
    for (const [name, tensor] of Object.entries(books)) tensor.write(chunk[name as 'time']);
    place(columns.untils).write(chunk.until);
    place(columns.days).write(chunk.day);

    const regimes = this.#regimes.rows(0, chunk.count);
    computeFeatures({
      chunk: books,
      settings: config.features,
      startsSeries: chunk.offset === 0,
      carry: this.#carries.rows(chunk.series, chunk.series + 1),
      signals: this.#signals,
      features: place(columns.features),
      regimes,
      quotes: place(columns.quotes),
      sigmas: place(columns.sigmas),
    });
    const { trending, ranging, volatile } = config.loss;
    regimeWeights({ regimes, trending, ranging, volatile, output: place(columns.weights) });
  }
}

/** Streams chunks to the device, and computes features, labels and fills there. */
export async function upload(snapshots: Snapshots, chunks: AsyncIterable<SnapshotChunk>): Promise<void> {
  const { device, columns, series, config, latency } = snapshots;
  using writer = new FeatureWriter(snapshots);
  for await (const chunk of chunks) {
    // The device works on one chunk while the next is read, and never falls further behind.
    await device.synchronize();
    writer.write(chunk);
  }
  computeLabels({ ...columns, ...config.labels, series, horizons: config.horizons });
  computeFills({ ...columns, series, latency, interval: config.policy.interval });
  await device.synchronize();
}
