// The features of what has lately happened: trades, changes of the quotes, and orders that came and went.
import type { Book } from './book.ts';
import { bothSides, type Definition, width } from './measures.ts';
import type { Past } from './past.ts';

const logSeconds = (seconds: number): number => Math.log(seconds + 1e-4);
const inVolatility = (ticks: number, past: Past): number => Math.asinh(ticks / past.usual.volatility);
const bidStep = (book: Book, past: Past): number => book.bidPrice[0] - past.book.bidPrice[0];
const nameOf = (seconds: number): string => (seconds < 1 ? `${1000 * seconds}ms` : `${seconds}s`);

/** How many of the levels from `from` up to `to` have some size. */
function countLevels(sizes: readonly number[], from: number, to: number): number {
  let count = 0;
  for (let level = from; level < to; level++) count += Math.sign(sizes[level]);
  return count;
}

/** Snapshots hold no trade prices. A trade that took size from a side met its best price, and any other is put at the mid. */
function tradePrice({ tradeVolume, bidRemoved, askRemoved }: Book, { book: before }: Past): number {
  if (tradeVolume > 0 && askRemoved[0] > 0) return before.askPrice[0];
  return tradeVolume < 0 && bidRemoved[0] > 0 ? before.bidPrice[0] : before.mid;
}

/** The last trade's price less the mid, or 0 before the first trade. */
function lastTradeOffset(book: Book, past: Past): number {
  const price = past.lastWhen(book.isTrade, tradePrice(book, past));
  return past.lastWhen(book.isTrade, 1) * (price - book.mid);
}

const trades = (): Definition[] => [
  { name: 'lastTradePrice', compute: (book, past) => inVolatility(lastTradeOffset(book, past), past) },
  {
    name: 'lastTradeInSpread',
    compute: (book, past) => Math.asinh(lastTradeOffset(book, past) / width(book)),
  },
  {
    name: 'lastTradeSide',
    compute: (book, past) => past.lastWhen(book.isTrade, Math.sign(book.tradeVolume)),
  },
  { name: 'lastTradeSnapshots', compute: (book, past) => Math.log1p(past.snapshotsSince(book.isTrade)) },
  { name: 'lastTradeSeconds', compute: (book, past) => logSeconds(past.secondsSince(book.isTrade)) },
];

const quotes = (): Definition[] => [
  ...bothSides('Step', (book, past) =>
    inVolatility(past.lastWhen(bidStep(book, past) !== 0, bidStep(book, past)), past),
  ),
  ...bothSides('StepSnapshots', (book, past) => Math.log1p(past.snapshotsSince(bidStep(book, past) !== 0))),
  ...bothSides('StepSeconds', (book, past) => logSeconds(past.secondsSince(bidStep(book, past) !== 0))),
  ...[4, 16].flatMap((snapshots) =>
    bothSides(`Advances${snapshots}`, (book, past) => past.average(bidStep(book, past) > 0, { snapshots })),
  ),
  ...bothSides('Retreats16', (book, past) => past.average(bidStep(book, past) < 0, { snapshots: 16 })),
];

const netOrders = ({ bidAdded, bidRemoved }: Book): number =>
  countLevels(bidAdded, 0, 10) - countLevels(bidRemoved, 0, 10);

const clock = (): Definition[] => [
  ...[0.01, 0.3, 3, 30].flatMap((seconds): Definition[] => [
    ...bothSides(`Orders${nameOf(seconds)}`, (book, past) =>
      Math.asinh(past.decayedSum(netOrders(book), { seconds })),
    ),
    ...bothSides(`Drift${nameOf(seconds)}`, (book, past) =>
      inVolatility(past.decayedSum(bidStep(book, past), { seconds }), past),
    ),
    {
      name: `buying${nameOf(seconds)}`,
      compute: (book, past) => Math.asinh(past.decayedSum(Math.sign(book.tradeVolume), { seconds })),
    },
  ]),
  ...[0.01, 0.3, 3].map(
    (seconds): Definition => ({
      name: `activity${nameOf(seconds)}`,
      compute: (_, past) => Math.log(past.decayedSum(1, { seconds })),
    }),
  ),
];

const DEPTHS = [
  { name: 'Best', from: 0, to: 1, spans: [4, 16, 64] },
  { name: 'Near', from: 1, to: 3, spans: [16] },
  { name: 'Deep', from: 3, to: 10, spans: [4, 16, 64] },
];

const orders = (): Definition[] =>
  DEPTHS.flatMap(({ name, from, to, spans }) =>
    spans.flatMap((snapshots) => [
      ...bothSides(`Added${name}${snapshots}`, (book, past) =>
        past.average(countLevels(book.bidAdded, from, to) > 0, { snapshots }),
      ),
      ...bothSides(`Removed${name}${snapshots}`, (book, past) =>
        past.average(countLevels(book.bidRemoved, from, to) > 0, { snapshots }),
      ),
    ]),
  );

const ages = (): Definition[] => [
  ...[1, 2].flatMap((level) =>
    bothSides(`Age${level + 1}`, (book, past) =>
      logSeconds(past.secondsSince(book.bidPrice[level] !== past.book.bidPrice[level])),
    ),
  ),
  ...bothSides('AdvanceSeconds', (book, past) => logSeconds(past.secondsSince(bidStep(book, past) > 0))),
  ...bothSides('AdvanceSnapshots', (book, past) => Math.log1p(past.snapshotsSince(bidStep(book, past) > 0))),
];

/** These features, by group. */
export function eventFeatures(): Record<string, Definition[]> {
  return { trades: trades(), quotes: quotes(), clock: clock(), orders: orders(), ages: ages() };
}
