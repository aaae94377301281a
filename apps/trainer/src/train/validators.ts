import { type Device, type Graph, type Owned, Resource } from '@warpline/cuda-core';
import type { Network } from '@warpline/nn';
import type { Config } from '../config/schema.ts';
import { Outcomes } from '../dataset/outcomes.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import type { Span } from '../dataset/spans.ts';
import { Backtest } from '../evaluate/backtest.ts';
import { RepeatedBacktest, RepeatedForecast } from '../evaluate/repeated.ts';
import { aucWithinBooks } from '../stats/auc.ts';
import { sum } from '../stats/describe.ts';
import { netResult } from '../stats/pnl.ts';
import { Ranking } from '../stats/ranking.ts';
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
  /** The work is enqueued before this returns. */
  validate(): Promise<ValidationResult>;
  /** Makes the weights that were learning at the last validation the chosen ones. */
  keep(): void;
}

/** What a validator scores. */
export interface Candidate {
  readonly agent: Agent;
  /** The weights that are learning, or the best so far. */
  readonly weights: 'live' | 'chosen';
  readonly settings: Pick<Config, 'horizons' | 'forecaster' | 'policy' | 'fee' | 'size'>;
}

/** Copies of networks as they were when they were scored, since training goes on before the score is known. */
class ScoredWeights extends Resource {
  /** Copies from the networks that are learning, and into the chosen ones. */
  readonly take: Graph;
  readonly keep: Graph;

  constructor(device: Device, pairs: readonly { learning: Network; chosen: Network }[]) {
    super();
    const copies = pairs.map((pair) => ({ ...pair, copy: this.own(pair.learning.clone()) }));
    this.take = this.own(
      device.capture(() => {
        for (const { learning, copy } of copies) copy.copyFrom(learning);
      }),
    );
    this.keep = this.own(
      device.capture(() => {
        for (const { chosen, copy } of copies) chosen.copyFrom(copy);
      }),
    );
  }
}

/** Scores the averaged forecaster by the sum of its AUCs. */
export class ForecasterValidator extends Resource implements Validator {
  readonly #scored: ScoredWeights;
  readonly #ranking: Ranking;
  readonly #graph: Graph;

  private constructor(snapshots: Snapshots, spans: readonly Span[], { agent, weights, settings }: Candidate) {
    super();
    const network = weights === 'live' ? agent.forecaster.averaged : agent.chosen.forecaster;
    const forecast = this.own(
      new RepeatedForecast(snapshots, spans, network, agent.chosen.scaling, settings.forecaster),
    );
    const { moves, bookEnds } = this.own(new Outcomes(snapshots, spans));
    this.#scored = this.own(
      new ScoredWeights(agent.device, [
        { learning: agent.forecaster.averaged, chosen: agent.chosen.forecaster },
        { learning: agent.live.policy, chosen: agent.chosen.policy },
      ]),
    );
    this.#ranking = this.own(new Ranking(moves, bookEnds));
    this.#graph = this.own(
      agent.device.capture(() => {
        forecast.enqueue();
        this.#ranking.rank(forecast.probabilities, moves);
      }),
    );
  }

  static async open(snapshots: Snapshots, spans: readonly Span[], candidate: Candidate): Promise<Validator> {
    return new ForecasterValidator(snapshots, spans, candidate);
  }

  async validate(): Promise<ValidationResult> {
    this.#scored.take.launch();
    this.#graph.launch();
    const ranked = await this.#ranking.read();
    if (ranked.some((books) => books.some((pieces) => Number.isNaN(pieces.at(-1)?.bets))))
      return { score: Number.NaN, figures: {} };
    const validationAuc = aucWithinBooks(ranked);
    return { score: sum(validationAuc.map((auc) => auc ?? 0.5)), figures: { validationAuc } };
  }

  keep(): void {
    this.#scored.keep.launch();
  }
}

/** Scores the policy by its result after costs. */
export class PolicyValidator extends Resource implements Validator {
  readonly #scored: ScoredWeights;
  readonly #backtest: RepeatedBacktest;

  private constructor(
    snapshots: Snapshots,
    backtest: Backtest,
    private readonly candidate: Candidate,
  ) {
    super();
    const { agent, weights, settings } = candidate;
    const networks = { ...agent.chosen, policy: agent[weights].policy };
    this.#scored = this.own(
      new ScoredWeights(agent.device, [{ learning: agent.live.policy, chosen: agent.chosen.policy }]),
    );
    this.#backtest = this.own(new RepeatedBacktest(snapshots, backtest, networks, settings));
  }

  static async open(snapshots: Snapshots, spans: readonly Span[], candidate: Candidate): Promise<Validator> {
    const backtest = await Backtest.open(snapshots, spans, candidate.settings.policy.interval);
    return new PolicyValidator(snapshots, backtest, candidate);
  }

  async validate(): Promise<ValidationResult> {
    this.#scored.take.launch();
    const validationNet = netResult(await this.#backtest.run(), this.candidate.settings);
    return { score: validationNet, figures: { validationNet } };
  }

  keep(): void {
    this.#scored.keep.launch();
  }
}
