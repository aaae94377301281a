import { Resource, type Tensor } from '@warpline/cuda-core';
import type { Network, Pass } from '@warpline/nn';
import { DataSet, type Scaling, WindowReader } from '@warpline/sampler';
import { FEATURES, type Snapshots } from '../dataset/snapshots.ts';
import { type Rows, rowsIn } from '../dataset/spans.ts';

/** Rows in one forward pass. */
export const PASS_ROWS = 16_384;
/** The rows that each of a pass's runs forecasts. */
const RUN_ROWS = 480;

/** A run of consecutive rows, and which of them are wanted. */
interface Run extends Rows {
  readonly anchor: number;
}

const sigmoid = (logit: number): number => 1 / (1 + Math.exp(-logit));

/**
 * Gives a network's chance of a rise for any rows. The filter is causal, so long runs of rows go through it at
 * once, and each run starts with the rows that its first forecast looks back on.
 */
export class Predictor extends Resource {
  readonly #horizons: number;
  readonly #history: number;
  readonly #reader: WindowReader;
  readonly #anchors: Tensor<'i32'>;
  readonly #features: Tensor<'f32'>;
  readonly #pass: Pass;

  /** The network's first outputs must be the logits of direction. `window` is the rows that each of them sees. */
  constructor(
    { device, survey, columns, horizons }: Snapshots,
    network: Network,
    scaling: Scaling,
    window: number,
  ) {
    super();
    this.#horizons = horizons.length;
    this.#history = window - 1;
    const length = Math.min(this.#history + RUN_ROWS, survey.snapshots);
    const runs = Math.ceil(PASS_ROWS / (this.#history + RUN_ROWS));
    // As one series: a run may stray into its neighbour, since no forecast that is wanted looks that far.
    const data: DataSet = this.own(
      new DataSet(device, { lengths: [survey.snapshots], fields: { features: columns.features } }),
    );
    this.#reader = this.own(
      new WindowReader(data, { length, nextOffset: 0, scaling: { features: scaling } }),
    );
    this.#anchors = this.own(device.tensor('i32', [runs]));
    this.#features = this.own(device.tensor('f32', [runs, length, FEATURES]));
    this.#pass = this.own(network.bind(this.#features, { training: false }));
  }

  /** For each span, a matrix with one row per snapshot and one column per horizon. */
  async predict(spans: readonly Rows[]): Promise<Float32Array[]> {
    const [runsAtOnce, length] = this.#features.shape;
    const horizons = this.#horizons;
    const runs = spans.flatMap((span) => this.#runsOf(span));
    const scores = new Float32Array(rowsIn(spans) * horizons);
    let written = 0;
    for (let first = 0; first < runs.length; first += runsAtOnce) {
      const group = runs.slice(first, first + runsAtOnce);
      const logits = await this.#forward(group);
      for (const [index, { anchor, from, to }] of group.entries()) {
        const origin = index * length - anchor;
        for (let at = (origin + from) * horizons; at < (origin + to) * horizons; at++) {
          scores[written++] = sigmoid(logits[at]);
        }
      }
    }
    let end = 0;
    return spans.map(({ from, to }) => {
      const start = end;
      end += (to - from) * horizons;
      return scores.subarray(start, end);
    });
  }

  #runsOf(span: Rows): Run[] {
    const lastAnchor = this.#reader.data.rows - this.#reader.length;
    return Array.from({ length: Math.ceil((span.to - span.from) / RUN_ROWS) }, (_, index) => {
      const from = span.from + index * RUN_ROWS;
      return {
        anchor: Math.min(from - this.#history, lastAnchor),
        from,
        to: Math.min(from + RUN_ROWS, span.to),
      };
    });
  }

  #forward(runs: readonly Run[]): Promise<Float32Array> {
    this.#anchors.write(
      Int32Array.from({ length: this.#anchors.size }, (_, index) => runs[index]?.anchor ?? 0),
    );
    this.#reader.gather({ anchors: this.#anchors, window: { features: this.#features } });
    this.#pass.forward();
    return this.#pass.output.columns(0, this.#horizons).read();
  }
}
