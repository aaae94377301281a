import { Resource, type Tensor } from '@warpline/cuda-core';
import type { Network, Pass } from '@warpline/nn';
import type { Scaling } from '@warpline/sampler';
import { joinArrays } from '../dataset/arrays.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import type { Rows } from '../dataset/spans.ts';
import { sum } from '../stats/describe.ts';
import { WindowGatherer } from './window-gatherer.ts';

/** Rows in one forward pass. */
export const PASS_ROWS = 16_384;
/** The rows that each of a pass's runs forecasts. */
const RUN_ROWS = 480;

/** Rows to forecast, with the first row of the run that holds them. */
interface Run extends Rows {
  readonly anchor: number;
}

/** What a predictor reads, and how much at a time. */
export interface PredictorOptions {
  /** Whether it reads the mirrored book. */
  readonly mirrored?: boolean;
  /** The rows that it will be asked for. If they are few, its pass is made no larger than they need. */
  readonly spans?: readonly Rows[];
  readonly runRows?: number;
  readonly maxRuns?: number;
}

function cutRows({ from, to }: Rows, rows: number): Rows[] {
  return Array.from({ length: Math.ceil((to - from) / rows) }, (_, piece) => ({
    from: from + piece * rows,
    to: Math.min(from + (piece + 1) * rows, to),
  }));
}

const sigmoid = (logit: number): number => 1 / (1 + Math.exp(-logit));

/**
 * Gives a network's chance of a rise for any rows. The filter is causal, so long runs of rows go through it at
 * once, and each run starts with the rows that its first forecast looks back on.
 */
export class Predictor extends Resource {
  readonly #history: number;
  readonly #runRows: number;
  readonly #gatherer: WindowGatherer;
  readonly #pass: Pass;

  /** The network's first outputs must be the logits of direction. `window` is the rows that each of them sees. */
  constructor(
    private readonly snapshots: Snapshots,
    network: Network,
    scaling: Scaling,
    window: number,
    options: PredictorOptions = {},
  ) {
    super();
    const {
      mirrored = false,
      spans = [{ from: 0, to: snapshots.survey.snapshots }],
      runRows = RUN_ROWS,
    } = options;
    const { maxRuns = Math.ceil(PASS_ROWS / (window - 1 + runRows)) } = options;
    const runs = Math.min(maxRuns, sum(spans.map(({ from, to }) => Math.ceil((to - from) / runRows))));
    this.#history = window - 1;
    this.#runRows = runRows;
    this.#gatherer = this.own(
      new WindowGatherer(snapshots, scaling, Math.max(runs, 1), this.#history + runRows, mirrored),
    );
    this.#pass = this.own(network.bind(this.features, { training: false }));
  }

  /** The network's input: [runs, rows, features]. */
  get features(): Tensor<'f32'> {
    return this.#gatherer.features;
  }

  /** For each span, a matrix with one row per snapshot and one column per horizon. */
  async predict(spans: readonly Rows[]): Promise<Float32Array[]> {
    const [runs] = this.features.shape;
    const pieces = spans.map((span) => cutRows(span, this.#runRows));
    const all = pieces.flat();
    const scores: Float32Array[] = [];
    for (let first = 0; first < all.length; first += runs)
      scores.push(...(await this.forecast(this.gather(all.slice(first, first + runs)))));
    let end = 0;
    return pieces.map(({ length }) => {
      end += length;
      return joinArrays(Float32Array, scores.slice(end - length, end));
    });
  }

  /** Fills `features` for pieces that each fit in a run. */
  gather(pieces: readonly Rows[]): Run[] {
    const lastAnchor = this.snapshots.survey.snapshots - this.#gatherer.length;
    const runs = pieces.map(({ from, to }) => ({
      from,
      to,
      anchor: Math.min(from - this.#history, lastAnchor),
    }));
    this.#gatherer.gather(runs.map(({ anchor }) => anchor));
    return runs;
  }

  /** The forecasts of those pieces, from `features` as they are now. */
  async forecast(runs: readonly Run[]): Promise<Float32Array[]> {
    const horizons = this.snapshots.horizons.length;
    this.#pass.forward();
    const logits = await this.#pass.output.columns(0, horizons).read();
    return runs.map(({ anchor, from, to }, index) => {
      const origin = index * this.#gatherer.length - anchor;
      const scores = logits.subarray((origin + from) * horizons, (origin + to) * horizons);
      for (let at = 0; at < scores.length; at++) scores[at] = sigmoid(scores[at]);
      return scores;
    });
  }
}
