import { type Graph, Resource } from '@warpline/cuda-core';
import type { Network } from '@warpline/nn';
import type { Config } from '../config/schema.ts';
import { Outcomes } from '../dataset/outcomes.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import type { Span } from '../dataset/spans.ts';
import { Backtest } from '../evaluate/backtest.ts';
import { RepeatedBacktest, RepeatedForecast } from '../evaluate/repeated.ts';
import type { Weights } from '../model/weights.ts';
import { aucWithinBooks } from '../stats/auc.ts';
import { sum } from '../stats/describe.ts';
import { netResult } from '../stats/pnl.ts';
import { Ranking } from '../stats/ranking.ts';
import type { MetricsRow } from './metrics-row.ts';

/** How some weights do on validation rows. */
export interface ValidationResult {
  /** Higher is better. NaN if the weights give no finite forecast. */
  readonly score: number;
  readonly figures: Pick<MetricsRow, 'validationAuc' | 'validationNet'>;
}

/** The networks that are scored. */
export type Networks = Pick<Weights, 'forecaster' | 'policy'>;

/** A validator takes the shapes of its networks from these, and the scaling. */
type Template = Networks & Pick<Weights, 'scaling'>;

type ValidatorSettings = Pick<Config, 'horizons' | 'forecaster' | 'policy' | 'fee' | 'size'>;

/** Scores weights on validation rows. It has networks of its own, so that many trials can take turns with it. */
export interface Validator extends Resource {
  /** Enqueues a copy of the weights to score. A graph can record this. */
  load(networks: Networks): void;
  /** Scores the weights that were last loaded. The work is enqueued before this returns. */
  validate(): Promise<ValidationResult>;
}

/** Scores a forecaster by the sum of its AUCs. */
export class ForecasterValidator extends Resource implements Validator {
  readonly #network: Network;
  readonly #ranking: Ranking;
  readonly #graph: Graph;

  private constructor(
    snapshots: Snapshots,
    spans: readonly Span[],
    { forecaster, scaling }: Template,
    settings: ValidatorSettings,
  ) {
    super();
    this.#network = this.own(forecaster.clone());
    const forecast = this.own(
      new RepeatedForecast(snapshots, spans, this.#network, scaling, settings.forecaster),
    );
    const { moves, bookEnds } = this.own(new Outcomes(snapshots, spans));
    this.#ranking = this.own(new Ranking(moves, bookEnds));
    this.#graph = this.own(
      snapshots.device.capture(() => {
        forecast.enqueue();
        this.#ranking.rank(forecast.probabilities, moves);
      }),
    );
  }

  static async open(
    snapshots: Snapshots,
    spans: readonly Span[],
    template: Template,
    settings: ValidatorSettings,
  ): Promise<Validator> {
    return new ForecasterValidator(snapshots, spans, template, settings);
  }

  load({ forecaster }: Networks): void {
    this.#network.copyFrom(forecaster);
  }

  async validate(): Promise<ValidationResult> {
    this.#graph.launch();
    const ranked = await this.#ranking.read();
    if (ranked.some((books) => books.some((pieces) => Number.isNaN(pieces.at(-1)?.bets))))
      return { score: Number.NaN, figures: {} };
    const validationAuc = aucWithinBooks(ranked);
    return { score: sum(validationAuc.map((auc) => auc ?? 0.5)), figures: { validationAuc } };
  }
}

/** Scores a policy by its result after costs. */
export class PolicyValidator extends Resource implements Validator {
  readonly #networks: Networks;
  readonly #backtest: RepeatedBacktest;

  private constructor(
    snapshots: Snapshots,
    backtest: Backtest,
    { forecaster, policy, scaling }: Template,
    private readonly settings: ValidatorSettings,
  ) {
    super();
    this.#networks = { forecaster: this.own(forecaster.clone()), policy: this.own(policy.clone()) };
    this.#backtest = this.own(
      new RepeatedBacktest(snapshots, backtest, { ...this.#networks, scaling }, settings),
    );
  }

  static async open(
    snapshots: Snapshots,
    spans: readonly Span[],
    template: Template,
    settings: ValidatorSettings,
  ): Promise<Validator> {
    const backtest = await Backtest.open(snapshots, spans, settings.policy.interval);
    return new PolicyValidator(snapshots, backtest, template, settings);
  }

  load({ forecaster, policy }: Networks): void {
    this.#networks.forecaster.copyFrom(forecaster);
    this.#networks.policy.copyFrom(policy);
  }

  async validate(): Promise<ValidationResult> {
    const validationNet = netResult(await this.#backtest.run(), this.settings);
    return { score: validationNet, figures: { validationNet } };
  }
}
