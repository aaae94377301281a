import { Resource } from '@warpline/cuda-core';
import type { Config } from '../config/schema.ts';
import { joinArrays } from '../dataset/arrays.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import { findSpans, type Rows, rowsIn } from '../dataset/spans.ts';
import { decisionRows } from '../evaluate/backtest.ts';
import { loadWeights } from '../model/file.ts';
import { type PolicyActions, PolicyRunner, STAY_FLAT } from '../model/policy-runner.ts';
import { includeInMean, Predictor } from '../model/predictor.ts';
import type { Weights } from '../model/weights.ts';
import { type Ensemble, periodsOf } from './ensembles.ts';

/** Rows of one series, after its warm-up, that one ensemble forecasts. */
interface Piece extends Rows {
  readonly ensemble: number;
  /** The first row after the series' warm-up. */
  readonly warm: number;
}

/** What each trial would do at a piece's decisions. */
interface Decisions {
  readonly rows: Int32Array;
  /** The index of the first among those that `actions` know. */
  readonly first: number;
  readonly actions: readonly PolicyActions[];
}

/** The forecasts of consecutive rows. */
export interface Forecasts {
  /** The chance of a rise, with a column for each horizon; NaN during warm-up. */
  readonly probabilities: Float32Array;
  /** The mean of the trials' latest decisions. */
  readonly positions: Float64Array;
}

/** A model on the device. */
interface Trial {
  readonly weights: Weights;
  readonly scalingKey: string;
  readonly flat: boolean;
}

/** Passes that take the weights of each model with one scaling in turn, so that their memory does not grow with the trials. */
class SharedPasses extends Resource {
  readonly predictor: Predictor;
  readonly runner: PolicyRunner;
  readonly #networks: Pick<Weights, 'forecaster' | 'policy'>;

  constructor(
    snapshots: Snapshots,
    readonly scalingKey: string,
    { forecaster, policy, scaling }: Weights,
    config: Config,
  ) {
    super();
    this.#networks = { forecaster: this.own(forecaster.clone()), policy: this.own(policy.clone()) };
    this.predictor = this.own(
      new Predictor(snapshots, this.#networks.forecaster, scaling, config.forecaster),
    );
    this.runner = this.own(new PolicyRunner(snapshots, { ...this.#networks, scaling }, config));
  }

  use({ forecaster, policy }: Weights): void {
    this.#networks.forecaster.copyFrom(forecaster);
    this.#networks.policy.copyFrom(policy);
  }
}

function findPieces(snapshots: Snapshots, ensembles: readonly Ensemble[]): Piece[] {
  const { survey, warmupRows } = snapshots;
  const periods = periodsOf(ensembles);
  const pieces = periods.flatMap(({ from, ensemble }, period) =>
    findSpans(snapshots, { from, to: periods[period + 1]?.from ?? survey.lastTime + 1n }).map((span) => ({
      from: span.from,
      to: span.to,
      ensemble,
      warm: survey.series[span.series].start + warmupRows,
    })),
  );
  return pieces.sort((a, b) => a.from - b.from);
}

/** Goes through a data set's rows in order, and forecasts each with the ensemble whose turn it is. */
export class RunForecaster extends Resource {
  readonly #config: Config;
  readonly #trials: Trial[][] = [];
  readonly #pieces: readonly Piece[];
  /** Each trial's position. It carries over from one fold to the next. */
  readonly #held: Int8Array;
  #nextPiece = 0;
  #passes: SharedPasses | undefined;

  private constructor(
    private readonly snapshots: Snapshots,
    ensembles: readonly Ensemble[],
  ) {
    super();
    this.#config = ensembles[0][0].info.config;
    this.#pieces = findPieces(snapshots, ensembles);
    this.#held = new Int8Array(Math.max(...ensembles.map(({ length }) => length)));
  }

  /** The snapshots must have been made with the models' own settings. */
  static async load(snapshots: Snapshots, ensembles: readonly Ensemble[]): Promise<RunForecaster> {
    const forecaster = new RunForecaster(snapshots, ensembles);
    for (const models of ensembles) {
      const trials: Trial[] = [];
      for (const { path, info } of models) {
        const weights = forecaster.own(await loadWeights(snapshots.device, path, info));
        trials.push({ weights, scalingKey: weights.scalingKey(), flat: info.flat });
      }
      forecaster.#trials.push(trials);
    }
    return forecaster;
  }

  /** Forecasts the rows that follow those of the last call, into arrays of their size. */
  async forecast(batch: Rows, { probabilities, positions }: Forecasts): Promise<void> {
    const pieces = this.#piecesIn(batch);
    probabilities.fill(Number.NaN);
    positions.fill(0);
    const decisions = new Map<Piece, Decisions>();
    for (const ensemble of new Set(pieces.map((piece) => piece.ensemble))) {
      const own = pieces.filter((piece) => piece.ensemble === ensemble);
      const decided = await this.#runEnsemble(ensemble, own, probabilities, batch.from);
      for (const [at, piece] of own.entries()) decisions.set(piece, decided[at]);
    }
    for (const piece of pieces) this.#follow(piece, decisions.get(piece) as Decisions, positions, batch.from);
  }

  override dispose(): void {
    this.#passes?.dispose();
    super.dispose();
  }

  #piecesIn({ from, to }: Rows): Piece[] {
    const all = this.#pieces;
    const pieces: Piece[] = [];
    while (all[this.#nextPiece]?.to <= from) this.#nextPiece++;
    for (let at = this.#nextPiece; all[at]?.from < to; at++)
      pieces.push({ ...all[at], from: Math.max(all[at].from, from), to: Math.min(all[at].to, to) });
    return pieces;
  }

  #passesFor({ weights, scalingKey }: Trial): SharedPasses {
    if (this.#passes?.scalingKey !== scalingKey) {
      this.#passes?.dispose();
      this.#passes = new SharedPasses(this.snapshots, scalingKey, weights, this.#config);
    }
    this.#passes.use(weights);
    return this.#passes;
  }

  /** Writes the mean of an ensemble's forecasts into an array that starts at the row `origin`. */
  async #runEnsemble(
    ensemble: number,
    pieces: readonly Piece[],
    means: Float32Array,
    origin: number,
  ): Promise<Decisions[]> {
    const { interval } = this.#config.policy;
    const rows = pieces.map(({ from, to, warm }) =>
      decisionRows(warm + Math.ceil((from - warm) / interval) * interval, to, interval),
    );
    const allRows = joinArrays(Int32Array, rows);
    const { device, horizons } = this.snapshots;
    const trials = this.#trials[ensemble];
    const shape = [rowsIn(pieces), horizons.length];
    using mean = device.tensor('f32', shape);
    using next = trials.length > 1 ? device.tensor('f32', shape) : undefined;
    const chosen = trials.map((model, trial) => {
      const { predictor, runner } = this.#passesFor(model);
      const rises = trial > 0 && next ? next : mean;
      using plan = predictor.plan(pieces);
      predictor.forecast(plan, rises);
      if (rises !== mean) includeInMean(mean, rises, trial + 1);
      return model.flat ? STAY_FLAT : runner.decide(allRows);
    });
    let done = 0;
    const reads = pieces.map(({ from, to }) => {
      done += to - from;
      const into = means.subarray((from - origin) * horizons.length, (to - origin) * horizons.length);
      return mean.rows(done - (to - from), done).read(into);
    });
    const [actions] = await Promise.all([Promise.all(chosen), Promise.all(reads)]);
    let end = 0;
    return rows.map((own) => {
      end += own.length;
      return { rows: own, first: end - own.length, actions };
    });
  }

  // Whether an order fills is not known when it is sent, so these positions assume that each does.
  #follow(
    { from, to, warm }: Piece,
    { rows, first, actions }: Decisions,
    positions: Float64Array,
    origin: number,
  ): void {
    const held = this.#held;
    if (from === warm) held.fill(0);
    let row = from;
    let mean = held.reduce((sum, position) => sum + position, 0) / actions.length;
    for (let next = 0; next < rows.length; next++) {
      for (; row < rows[next]; row++) positions[row - origin] = mean;
      let total = 0;
      for (let trial = 0; trial < held.length; trial++) {
        held[trial] = trial < actions.length ? actions[trial](first + next, held[trial]) : 0;
        total += held[trial];
      }
      mean = total / actions.length;
    }
    positions.fill(mean, row - origin, to - origin);
  }
}
