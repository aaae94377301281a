import { type Device, Resource, type Tensor } from '@warpline/cuda-core';
import { rowIndex, rowwise, whole } from '@warpline/kernel';
import type { Network, Pass } from '@warpline/nn';
import type { Scaling } from '@warpline/sampler';
import type { Config } from '../config/schema.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import type { Rows } from '../dataset/spans.ts';
import { cached } from '../kernel-cache.ts';
import { sum } from '../stats/describe.ts';
import { rangeAt } from '../stats/search.ts';
import { WindowGatherer } from './window-gatherer.ts';

/** The rows that each of a pass's runs forecasts. */
const RUN_ROWS = 480;

/** The rows in one forward pass. A GPU gets through a narrow network sooner than a short pass can be launched. */
export function passRows(
  { kind }: Pick<Device, 'kind'>,
  { width, hidden }: Pick<Config['forecaster'], 'width' | 'hidden'>,
): number {
  return kind === 'cuda' && width + hidden <= 512 ? 65_536 : 16_384;
}

/** `window` is the rows that each forecast sees, and `mirror` the share of it that comes from the mirrored book. */
export type PredictorSettings = Pick<Config['forecaster'], 'window' | 'mirror' | 'width' | 'hidden'>;

/** How much a predictor reads at a time. */
export interface PredictorOptions {
  /** The rows that it will be asked for. If they are few, its pass is made no larger than they need. */
  readonly spans?: readonly Rows[];
  readonly runRows?: number;
  readonly maxRuns?: number;
}

/** One forward pass of a plan. */
interface PlannedPass extends Rows {
  /** The first row that each run reads. */
  readonly anchors: Tensor<'i32'>;
  /** For each run: where its forecasts end among the pass's, and how far on their logits are. */
  readonly runs: Tensor<'i32'>;
}

function cutRows({ from, to }: Rows, rows: number): Rows[] {
  return Array.from({ length: Math.ceil((to - from) / rows) }, (_, piece) => ({
    from: from + piece * rows,
    to: Math.min(from + (piece + 1) * rows, to),
  }));
}

type Table = readonly (readonly number[])[];

const sigmoid = (logit: number): number => Math.fround(1 / (1 + Math.exp(-logit)));

const toProbabilities = rowwise(
  (pass: { row: number; runs: Table; direct: Table; mirrored: Table; share: number }) => {
    const { row, runs, direct, mirrored, share } = pass;
    const at = row + runs[rangeAt(runs, row)][1];
    const rises = direct[at].map(sigmoid);
    if (share === 0) return { rises };
    return { rises: rises.map((rise, column) => rise + share * (1 - sigmoid(mirrored[at][column]) - rise)) };
  },
  { ...cached('probabilities'), precision: 'f64' },
);

/** Which rows each of a predictor's passes reads, to forecast some spans. It is on the device, so a graph can follow it. */
export class ForecastPlan extends Resource {
  readonly passes: PlannedPass[] = [];

  /** `pieces` each fit in a run. A pass has `runs` runs of `length` rows, of which `history` are only looked back on. */
  constructor(
    { device, survey }: Snapshots,
    pieces: readonly Rows[],
    runs: number,
    length: number,
    history: number,
  ) {
    super();
    const padded = Math.ceil(pieces.length / runs) * runs;
    const [anchors, table] = [new Int32Array(padded), new Int32Array(2 * padded)];
    let end = 0;
    for (const [at, { from, to }] of pieces.entries()) {
      if (at % runs === 0) end = 0;
      anchors[at] = Math.min(from - history, survey.snapshots - length);
      table[2 * at + 1] = (at % runs) * length + from - anchors[at] - end;
      end += to - from;
      table[2 * at] = end;
    }
    const stored = {
      anchors: this.own(device.from(anchors)),
      runs: this.own(device.from(table, [padded, 2])),
    };
    for (let first = 0; first < pieces.length; first += runs) {
      const [from, last] = [this.passes.at(-1)?.to ?? 0, Math.min(first + runs, pieces.length)];
      this.passes.push({
        from,
        to: from + table[2 * (last - 1)],
        anchors: stored.anchors.rows(first, first + runs),
        runs: stored.runs.rows(first, last),
      });
    }
  }
}

/**
 * Gives a network's chance of a rise for any rows, blended with its chance of a fall in the mirrored book. A real
 * pattern gives the same answer both ways, and a drift that the training rows happened to have does not.
 *
 * The filter is causal, so long runs of rows go through it at once, and each run starts with the rows that its first
 * forecast looks back on.
 */
export class Predictor extends Resource {
  readonly #history: number;
  readonly #runRows: number;
  readonly #share: number;
  /** The book as it is, and perhaps its mirror image. */
  readonly #views: { gatherer: WindowGatherer; pass: Pass; logits: Tensor<'f32'> }[];

  /** The network's first outputs must be the logits of direction. */
  constructor(
    private readonly snapshots: Snapshots,
    network: Network,
    scaling: Scaling,
    settings: PredictorSettings,
    options: PredictorOptions = {},
  ) {
    super();
    const { device, survey, featureSet, horizons } = snapshots;
    const { spans = [{ from: 0, to: survey.snapshots }], runRows = RUN_ROWS } = options;
    const length = settings.window - 1 + runRows;
    const { maxRuns = Math.ceil(passRows(device, settings) / length) } = options;
    const runs = Math.min(maxRuns, sum(spans.map(({ from, to }) => Math.ceil((to - from) / runRows))));
    this.#history = settings.window - 1;
    this.#runRows = runRows;
    this.#share = featureSet.canMirror ? settings.mirror : 0;
    this.#views = (this.#share > 0 ? [false, true] : [false]).map((mirrored) => {
      const gatherer = this.own(new WindowGatherer(snapshots, scaling, Math.max(runs, 1), length, mirrored));
      const pass = this.own(network.bind(gatherer.features, { training: false }));
      const logits = pass.output.columns(0, horizons.length);
      return { gatherer, pass, logits: logits.reshape([logits.size / horizons.length, horizons.length]) };
    });
  }

  /** The network's input from the book as it is: [runs, rows, features]. */
  get features(): Tensor<'f32'> {
    return this.#views[0].gatherer.features;
  }

  /** Prepares to forecast some spans, any number of times. */
  plan(spans: readonly Rows[]): ForecastPlan {
    const [runs, length] = this.features.shape;
    const pieces = spans.flatMap((span) => cutRows(span, this.#runRows));
    return new ForecastPlan(this.snapshots, pieces, runs, length, this.#history);
  }

  /** Enqueues a plan's forecasts, into a matrix with a row for each row of its spans and a column for each horizon. */
  forecast({ passes }: ForecastPlan, into: Tensor<'f32'>): void {
    for (const pass of passes) {
      this.gather(pass);
      this.forward(pass, into);
    }
  }

  /** Enqueues the filling of `features` for one pass. */
  gather({ anchors }: PlannedPass): void {
    for (const { gatherer } of this.#views) gatherer.gather(anchors);
  }

  /** Enqueues the rest of that pass, from `features` as they are then. */
  forward({ from, to, runs }: PlannedPass, into: Tensor<'f32'>): void {
    for (const { pass } of this.#views) pass.forward();
    const [direct, mirrored = direct] = this.#views.map(({ logits }) => whole(logits));
    toProbabilities(
      { row: rowIndex, runs: whole(runs), direct, mirrored, share: this.#share },
      { rises: into.rows(from, to) },
    );
  }
}

/** Enqueues the change of `mean` from the mean of `count - 1` forecasts to the mean of `count`. */
export function includeInMean(mean: Tensor<'f32'>, next: Tensor<'f32'>, count: number): void {
  moveMean({ mean, next, count }, { mean });
}

const moveMean = rowwise(
  ({ mean, next, count }: { mean: number[]; next: number[]; count: number }) => {
    return { mean: mean.map((value, column) => value + (next[column] - value) / count) };
  },
  { ...cached('moveMean'), precision: 'f64' },
);
