import { type Owned, Resource } from '@warpline/cuda-core';
import { type BookRows, readHistory } from '../dataset/book-rows.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import { findSpans, type Span, thinSpans } from '../dataset/spans.ts';
import { halveValidation, type TimeRange } from '../dataset/splits.ts';
import { Backtest } from '../evaluate/backtest.ts';
import { scoreBooks } from '../evaluate/saved-model.ts';
import { MirroredPredictor } from '../model/mirror.ts';
import { PolicyRunner } from '../model/policy-runner.ts';
import { aucWithinBooks } from '../stats/auc.ts';
import { sum } from '../stats/describe.ts';
import { type Gate, netResult, policyGate } from '../stats/pnl.ts';
import type { Agent } from './agent.ts';
import type { Fold } from './fold.ts';
import type { MetricsRow } from './metrics-row.ts';

/** How the present weights do on validation rows. */
export interface ValidationResult {
  /** Higher is better. NaN if the weights give no finite forecast. */
  readonly score: number;
  readonly figures: Pick<MetricsRow, 'validationAuc' | 'validationNet'>;
}

/** Chooses a phase's weights. It sees validation rows alone. */
export interface Judge extends Owned {
  judge(): Promise<ValidationResult>;
  /** Makes the present weights the chosen ones. */
  keep(): void;
}

function validationSpans(snapshots: Snapshots, range: TimeRange): readonly Span[] {
  return thinSpans(findSpans(snapshots, range), snapshots.config.validation.maxRows);
}

/** Scores the averaged forecaster by the sum of its AUCs. */
export class ForecasterValidator extends Resource implements Judge {
  readonly #predictor: MirroredPredictor;
  readonly #spans: readonly Span[];
  #history: BookRows[] | undefined;

  constructor(
    private readonly snapshots: Snapshots,
    fold: Fold,
    private readonly agent: Agent,
  ) {
    super();
    this.#predictor = this.own(
      new MirroredPredictor(snapshots, agent.forecaster.averaged, agent.chosen.scaling),
    );
    this.#spans = validationSpans(snapshots, fold.split.validation);
  }

  async judge(): Promise<ValidationResult> {
    this.#history ??= await readHistory(this.snapshots, this.#spans);
    const forecasts = await scoreBooks(this.snapshots, this.#predictor, this.#spans);
    if (forecasts.some((book) => book.includes(Number.NaN))) return { score: Number.NaN, figures: {} };
    const books = this.#history.map(({ moves }, book) => ({ moves, probabilities: forecasts[book] }));
    const validationAuc = aucWithinBooks(books, this.snapshots.config.horizons.length);
    return { score: sum(validationAuc.map((auc) => auc ?? 0.5)), figures: { validationAuc } };
  }

  keep(): void {
    const { chosen, forecaster, live } = this.agent;
    chosen.takeForecaster(forecaster.averaged);
    chosen.policy.copyFrom(live.policy);
  }
}

/** Scores the policy by its result after costs, on the first half of validation. */
export class PolicyValidator extends Resource implements Judge {
  readonly #runner: PolicyRunner;
  readonly #spans: readonly Span[];
  #backtest: Backtest | undefined;

  constructor(
    private readonly snapshots: Snapshots,
    fold: Fold,
    private readonly agent: Agent,
  ) {
    super();
    const { scaling, forecaster } = agent.chosen;
    this.#runner = this.own(new PolicyRunner(snapshots, { scaling, forecaster, policy: agent.live.policy }));
    const [firstHalf] = halveValidation(snapshots.survey, snapshots.config, fold.index);
    this.#spans = validationSpans(snapshots, firstHalf);
  }

  async judge(): Promise<ValidationResult> {
    this.#backtest ??= await Backtest.open(this.snapshots, this.#spans);
    const validationNet = netResult(await this.#backtest.run(this.#runner), this.snapshots.config.fee);
    return { score: validationNet, figures: { validationNet } };
  }

  keep(): void {
    this.agent.chosen.policy.copyFrom(this.agent.live.policy);
  }
}

/** Whether the chosen policy may trade, judged on the second half of validation, which chose nothing of it. */
export async function judgeChosenPolicy(snapshots: Snapshots, fold: Fold, agent: Agent): Promise<Gate> {
  const { survey, config } = snapshots;
  const [, secondHalf] = halveValidation(survey, config, fold.index);
  using runner = new PolicyRunner(snapshots, agent.chosen);
  const backtest = await Backtest.open(snapshots, findSpans(snapshots, secondHalf));
  return policyGate(await backtest.run(runner), config.fee, config.evidence);
}
