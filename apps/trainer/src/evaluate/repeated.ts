import { type Graph, Resource, type Tensor } from '@warpline/cuda-core';
import type { Network } from '@warpline/nn';
import type { Scaling } from '@warpline/sampler';
import type { Config } from '../config/schema.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import { rowsIn, type Span } from '../dataset/spans.ts';
import { type DecisionPlan, PolicyRunner } from '../model/policy-runner.ts';
import { Predictor, type PredictorSettings } from '../model/predictor.ts';
import type { Weights } from '../model/weights.ts';
import type { BookDecisions } from '../stats/pnl.ts';
import type { Backtest } from './backtest.ts';

/** Forecasts the same rows again and again, with whatever weights a network has at the time. */
export class RepeatedForecast extends Resource {
  /** The chance of a rise, with a row for each row of the spans and a column for each horizon. */
  readonly probabilities: Tensor<'f32'>;
  /** Enqueues the forecast. A graph can record this. */
  readonly enqueue: () => void;

  constructor(
    snapshots: Snapshots,
    spans: readonly Span[],
    network: Network,
    scaling: Scaling,
    settings: PredictorSettings,
  ) {
    super();
    const predictor = this.own(new Predictor(snapshots, network, scaling, settings, { spans }));
    const plan = this.own(predictor.plan(spans));
    this.probabilities = this.own(snapshots.device.tensor('f32', [rowsIn(spans), snapshots.horizons.length]));
    this.enqueue = () => predictor.forecast(plan, this.probabilities);
  }
}

/** Trades through the same backtest again and again, with whatever weights the networks have at the time. */
export class RepeatedBacktest extends Resource {
  readonly #plan: DecisionPlan;
  readonly #graph: Graph;

  constructor(
    snapshots: Snapshots,
    private readonly backtest: Backtest,
    weights: Pick<Weights, 'scaling' | 'forecaster' | 'policy'>,
    settings: Pick<Config, 'forecaster' | 'horizons' | 'policy'>,
  ) {
    super();
    const { rows } = backtest;
    const runner = this.own(
      new PolicyRunner(snapshots, weights, settings, rows.length * settings.policy.interval),
    );
    this.#plan = this.own(runner.plan(rows));
    this.#graph = this.own(snapshots.device.capture(() => runner.choose(this.#plan)));
  }

  /** What the policy does in each of the survey's books. Its work is enqueued before this returns. */
  async run(): Promise<BookDecisions[]> {
    this.#graph.launch();
    return this.backtest.follow(await this.#plan.read());
  }
}
