import { type Owned, Resource } from '@warpline/cuda-core';
import type { Config } from '../config/schema.ts';
import { readBookRows } from '../dataset/book-rows.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import { rowsIn, type Span } from '../dataset/spans.ts';
import { Backtest } from '../evaluate/backtest.ts';
import { predictBooks } from '../evaluate/books.ts';
import { MirroredPredictor } from '../model/mirror.ts';
import { PolicyRunner } from '../model/policy-runner.ts';
import { aucWithinBooks } from '../stats/auc.ts';
import type { BookRows } from '../stats/book-rows.ts';
import { sum } from '../stats/describe.ts';
import { netResult } from '../stats/pnl.ts';
import type { Agent } from './agent.ts';
import type { MetricsRow } from './metrics-row.ts';

/** How some weights do on validation rows. */
export interface ValidationResult {
  /** Higher is better. NaN if the weights give no finite forecast. */
  readonly score: number;
  readonly figures: Pick<MetricsRow, 'validationAuc' | 'validationNet'>;
}

/** Scores a phase's weights on validation rows, so that the best can be kept. */
export interface Validator extends Owned {
  validate(): Promise<ValidationResult>;
  /** Makes the weights that are learning the chosen ones. */
  keep(): void;
}

/** Which of an agent's weights a validator scores: those that are learning, or the best so far. */
export type Candidate = 'live' | 'chosen';

/** Scores the averaged forecaster by the sum of its AUCs. */
export class ForecasterValidator extends Resource implements Validator {
  readonly #predictor: MirroredPredictor;
  #rows: BookRows[] | undefined;

  constructor(
    private readonly snapshots: Snapshots,
    private readonly spans: readonly Span[],
    private readonly agent: Agent,
    private readonly settings: Pick<Config, 'forecaster' | 'fee'>,
    candidate: Candidate,
  ) {
    super();
    const network = candidate === 'live' ? agent.forecaster.averaged : agent.chosen.forecaster;
    this.#predictor = this.own(
      new MirroredPredictor(snapshots, network, agent.chosen.scaling, settings.forecaster, spans),
    );
  }

  async validate(): Promise<ValidationResult> {
    this.#rows ??= await readBookRows(this.snapshots, this.spans, this.settings.fee);
    const forecasts = await predictBooks(this.snapshots, this.#predictor, this.spans);
    if (forecasts.some((book) => book.includes(Number.NaN))) return { score: Number.NaN, figures: {} };
    const books = this.#rows.map(({ moves }, book) => ({ moves, probabilities: forecasts[book] }));
    const validationAuc = aucWithinBooks(books, this.snapshots.horizons.length);
    return { score: sum(validationAuc.map((auc) => auc ?? 0.5)), figures: { validationAuc } };
  }

  keep(): void {
    const { chosen, forecaster, live } = this.agent;
    chosen.forecaster.copyFrom(forecaster.averaged);
    chosen.policy.copyFrom(live.policy);
  }
}

/** Scores the policy by its result after costs. */
export class PolicyValidator extends Resource implements Validator {
  readonly #runner: PolicyRunner;
  #backtest: Backtest | undefined;

  constructor(
    private readonly snapshots: Snapshots,
    private readonly spans: readonly Span[],
    private readonly agent: Agent,
    private readonly settings: Pick<Config, 'horizons' | 'forecaster' | 'policy' | 'fee' | 'size'>,
    candidate: Candidate,
  ) {
    super();
    this.#runner = this.own(
      new PolicyRunner(
        snapshots,
        { ...agent.chosen, policy: agent[candidate].policy },
        settings,
        rowsIn(spans),
      ),
    );
  }

  async validate(): Promise<ValidationResult> {
    this.#backtest ??= await Backtest.open(this.snapshots, this.spans, this.settings.policy.interval);
    const validationNet = netResult(await this.#backtest.run(this.#runner), this.settings);
    return { score: validationNet, figures: { validationNet } };
  }

  keep(): void {
    this.agent.chosen.policy.copyFrom(this.agent.live.policy);
  }
}
