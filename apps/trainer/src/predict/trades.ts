// The trades of a backtest, as a table.
import type { Config } from '../config/schema.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import { type EvaluationRequest, PARTS, scoredParts } from '../evaluate/evaluation.ts';
import { SavedModel } from '../evaluate/saved-model.ts';
import { type Trade, TradeFinder } from '../stats/trades.ts';
import { type Batch, batchRows, type ColumnGroup, type Table } from '../table/table.ts';
import { leadingColumns } from './predictions.ts';

const FIGURES = {
  quantity: 'quantity',
  position: 'position',
  mid: 'mid',
  price: 'price',
  spread_cost: 'spreadCost',
  fee: 'fee',
  gross: 'gross',
  net: 'net',
} as const satisfies Record<string, keyof Trade>;

/** A trade, with the ids of its book and its part, and its model's fold and seed. */
interface Entry {
  readonly trade: Trade;
  readonly book: number;
  readonly part: number;
  readonly model: readonly [fold: number, seed: number];
}

function batchOf(entries: readonly Entry[]): Batch {
  const figures = entries.flatMap(({ trade }) => Object.values(FIGURES).map((key) => trade[key]));
  const values = [
    BigInt64Array.from(entries, ({ trade }) => trade.time),
    Int32Array.from(entries, ({ book }) => book),
    Uint32Array.from(entries.flatMap(({ model }) => model)),
    Int32Array.from(entries, ({ part }) => part),
    Float64Array.from(figures),
  ];
  return { rows: entries.length, values };
}

/** A row for each trade of each learned policy, on the rows that `evaluateModels` scores. */
export function tradeTable(
  snapshots: Snapshots,
  costs: Pick<Config, 'fee' | 'size'>,
  request: EvaluationRequest,
): Table {
  const groups: ColumnGroup[] = [
    ...leadingColumns(snapshots.survey),
    { type: 'integer', names: ['fold', 'seed'] },
    { type: 'text', names: ['part'], labels: PARTS.map((part) => [part]) },
    { type: 'f64', names: Object.keys(FIGURES) },
  ];

  async function* batches(): AsyncGenerator<Batch> {
    const size = batchRows(groups);
    const entries: Entry[] = [];
    for (const { trials, name, range } of scoredParts(snapshots.survey, request)) {
      for (const { path, info } of trials) {
        request.signal.throwIfAborted();
        using saved = await SavedModel.load(snapshots, path);
        const [part, model] = [PARTS.indexOf(name), [info.fold, info.seed] as const];
        const finders = snapshots.survey.books.map(() => new TradeFinder(costs));
        for await (const books of saved.backtest(range)) {
          for (const [book, decisions] of books.entries()) {
            for (const trade of finders[book].add(decisions)) {
              if (entries.push({ trade, book, part, model }) === size) yield batchOf(entries.splice(0));
            }
          }
        }
      }
    }
    if (entries.length > 0) yield batchOf(entries);
  }
  return { groups, batches: batches() };
}
