import type { Config } from '../config/schema.ts';
import { type PolicyRunner, STAY_FLAT } from '../model/policy-runner.ts';
import { type Blocks, blockSize, cutBlocks, type Times } from '../stats/blocks.ts';
import { type Curve, CurveTracer } from '../stats/curve.ts';
import { type Performance, PerformanceMeter } from '../stats/performance.ts';
import { account, inBasisPoints, type Ledger } from '../stats/pnl.ts';
import type { LongBacktest } from './long-backtest.ts';

type Runner = Pick<PolicyRunner, 'decide'>;

/** The settings that a policy's score depends on. */
export type PolicySettings = Pick<Config, 'evidence' | 'fee' | 'size'>;

/** How a policy did. Lists hold the books that have rows in the backtest. */
export interface PolicyScore {
  readonly books: Performance[];
  readonly together: Performance;
  readonly curves: Curve[];
}

/** Measures any number of policies on one backtest, in the same blocks of time. */
export class PolicyScorer {
  readonly #times: Times[];
  readonly #ownBlocks: Blocks[];
  readonly #commonBlocks: Blocks;
  /** The value of a lot of each book, which is needed to add books up, and is known only at their ends. */
  #lots: Ledger['lot'][] | undefined;

  constructor(
    private readonly backtest: LongBacktest,
    private readonly settings: PolicySettings,
  ) {
    const { evidence } = settings;
    const cut = (books: Times[]): Blocks =>
      cutBlocks(books, blockSize(books, evidence.blockDecisions, evidence));
    this.#times = backtest.times.filter(({ length }) => length > 0);
    this.#ownBlocks = this.#times.map((times) => cut([times]));
    this.#commonBlocks = this.#times.length === 1 ? this.#ownBlocks[0] : cut(this.#times);
  }

  async score(runner: Runner): Promise<PolicyScore> {
    // The unit follows the whole data's books, so that it is the same in every fold.
    const lots = this.backtest.times.length > 1 ? await this.#findLots() : undefined;
    const alone = this.#ownBlocks.map((blocks) => new PerformanceMeter(blocks));
    const common = new PerformanceMeter(this.#commonBlocks);
    const tracers = this.#times.map(({ length }) => new CurveTracer(length));
    for await (const ledgers of this.#ledgers(runner)) {
      for (const [book, ledger] of ledgers.entries()) {
        alone[book].add([ledger]);
        tracers[book].add(ledger);
      }
      if (lots) common.add(ledgers.map((ledger, book) => inBasisPoints(ledger, lots[book])));
    }
    const { evidence } = this.settings;
    const books = alone.map((meter) => meter.result(evidence));
    const together = lots || books.length === 0 ? common.result(evidence) : books[0];
    return { books, together, curves: tracers.map(({ curve }) => curve) };
  }

  async *#ledgers(runner: Runner): AsyncGenerator<Ledger[]> {
    let ledgers: Ledger[] = [];
    for await (const books of this.backtest.run(runner)) {
      const present = books.filter((_, book) => this.backtest.times[book].length > 0);
      ledgers = present.map((decisions, book) => account(decisions, this.settings, ledgers[book]));
      yield ledgers;
    }
  }

  async #findLots(): Promise<Ledger['lot'][]> {
    if (this.#lots) return this.#lots;
    this.#lots = [];
    for await (const ledgers of this.#ledgers({ decide: async () => STAY_FLAT }))
      this.#lots = ledgers.map(({ lot }) => lot);
    return this.#lots;
  }
}
