// The features of sizes, prices and their moving averages. Models from Warpline 0.1 read exactly these, in this order.
import type { Book } from './book.ts';
import {
  bestSize,
  bothSides,
  type Definition,
  type FeatureSettings,
  logRatio,
  ratio,
  regimeFeatures,
  width,
} from './measures.ts';
import type { Past } from './past.ts';

const LEVELS = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10];

/** Cont, Kukanov and Stoikov's order-flow imbalance at one level, counted from 0. */
function orderFlow(now: Book, { book: before, usual }: Past, level: number): number {
  const [bidStep, askStep] = [
    now.bidPrice[level] - before.bidPrice[level],
    now.askPrice[level] - before.askPrice[level],
  ];
  const bids = (bidStep >= 0 ? now.bidSize[level] : 0) - (bidStep <= 0 ? before.bidSize[level] : 0);
  const asks = (askStep <= 0 ? now.askSize[level] : 0) - (askStep >= 0 ? before.askSize[level] : 0);
  return Math.asinh(ratio(bids - asks, usual.size));
}

function meanOrderFlow(book: Book, past: Past): number {
  let total = 0;
  for (const level of LEVELS) total += orderFlow(book, past, level - 1);
  return total / LEVELS.length;
}

function imbalance({ bidSize, askSize }: Book, levels: number): number {
  let [bids, asks] = [0, 0];
  for (let level = 0; level < levels; level++) {
    bids += bidSize[level];
    asks += askSize[level];
  }
  return ratio(bids - asks, bids + asks);
}

const traded = (book: Book, past: Past): number => Math.asinh(ratio(book.tradeVolume, past.usual.size));
const logPause = (book: Book): number => Math.log(book.elapsed + 1e-6);

const momentum = (price: number, past: Past, snapshots: number): number =>
  Math.asinh((price - past.average(price, { snapshots })) / (past.usual.volatility * Math.sqrt(snapshots)));

const flowAt = (level: number): Definition => ({
  name: `flow${level}`,
  compute: (book, past) => orderFlow(book, past, level - 1),
});

/** A feature for each span of a setting, numbered from 1. */
const forSpans = (
  name: string,
  spans: readonly number[],
  compute: (book: Book, past: Past, snapshots: number) => number,
): Definition[] =>
  spans.map((span, index) => ({
    name: `${name}${index + 1}`,
    compute: (book, past) => compute(book, past, span),
  }));

/** These features, by group. */
export function bookFeatures(settings: FeatureSettings): Record<string, Definition[]> {
  const { midSpans, quoteSpans, flowSpans, fastSpan, slowSpan } = settings;
  const { agitation, efficiency } = regimeFeatures(settings);
  return {
    flow: LEVELS.slice(0, 3).map(flowAt),
    deepFlow: LEVELS.slice(3).map(flowAt),
    imbalance: [1, 2, 3, 5, 10].map((levels) => ({
      name: `imbalance${levels}`,
      compute: (book) => imbalance(book, levels),
    })),
    depth: [
      ...[1, 2, 3].flatMap((level) =>
        bothSides(`Size${level}`, (book, past) =>
          Math.log1p(ratio(book.bidSize[level - 1], past.usual.size)),
        ),
      ),
      ...[2, 3, 5, 10].flatMap((level) =>
        bothSides(`Distance${level}`, ({ bidPrice }, past) =>
          Math.log1p((bidPrice[0] - bidPrice[level - 1]) / past.usual.spread),
        ),
      ),
    ],
    momentum: [
      ...forSpans('midMomentum', midSpans, (book, past, span) => momentum(book.mid, past, span)),
      ...forSpans('bidMomentum', quoteSpans, (book, past, span) => momentum(book.bidPrice[0], past, span)),
      ...forSpans('askMomentum', quoteSpans, (book, past, span) => momentum(book.askPrice[0], past, span)),
    ],
    averageFlow: [
      ...forSpans('bestFlow', flowSpans, (book, past, snapshots) =>
        past.average(orderFlow(book, past, 0), { snapshots }),
      ),
      ...forSpans('bookFlow', flowSpans, (book, past, snapshots) =>
        past.average(meanOrderFlow(book, past), { snapshots }),
      ),
      ...forSpans('tradeFlow', flowSpans, (book, past, snapshots) =>
        past.average(traded(book, past), { snapshots }),
      ),
    ],
    event: [
      { name: 'traded', compute: traded },
      { name: 'isTrade', compute: (book) => book.isTrade },
      { name: 'pause', compute: logPause },
      { name: 'spread', compute: (book) => Math.log(width(book)) },
      {
        name: 'spreadToRecent',
        compute: (book, past) => logRatio(width(book), past.average(width(book), { snapshots: fastSpan })),
      },
      { name: 'midMoved', compute: (book, past) => book.mid !== past.book.mid },
    ],
    regime: [
      { name: 'agitation', compute: agitation },
      { name: 'volatility', compute: (_, { usual }) => logRatio(usual.volatility, usual.spread) },
      { name: 'efficiency', compute: efficiency },
      { name: 'spreadToUsual', compute: (book, past) => logRatio(width(book), past.usual.spread) },
      { name: 'sizeToUsual', compute: (book, past) => logRatio(bestSize(book), past.usual.size) },
      {
        name: 'pauseToUsual',
        compute: (book, past) =>
          past.average(logPause(book), { snapshots: fastSpan }) -
          past.average(logPause(book), { snapshots: slowSpan }),
      },
    ],
  };
}
