import type { ColumnRole } from '@warpline/order-book';
import { z } from 'zod';
import { daysOf, daysSchema } from './days.ts';
import { feeSchema } from './fee.ts';
import { horizonsSchema } from './horizon.ts';

const count = (max: number, min = 1): z.ZodInt => z.int().min(min).max(max);
// Kernels take these as f32, in which they must not round to zero or, once multiplied, to infinity.
const positive = (max = 1e6): z.ZodNumber => z.number().min(1e-30).max(max);
const nonNegative = (max = 1e6): z.ZodNumber => z.number().min(0).max(max);
const share = (): z.ZodNumber => nonNegative(1);
const rate = (): z.ZodNumber => positive(1);

/** The choices for the `fill` setting. */
export const FILL_RULES = ['auto', 'in-force', 'next-row'] as const;

/** What a user's feature may be called, and how many there may be. */
export const FEATURE_NAME = /^[A-Za-z]\w{0,63}$/;
export const MAX_USER_FEATURES = 128;

const DEFAULT_FEATURES = [
  'flow',
  'imbalance',
  'depth',
  'momentum',
  'averageFlow',
  'event',
  'regime',
  'quotes',
  'clock',
  'orders',
  'ages',
];

const MAX_STEPS = 100_000_000;
const MAX_SPAN = 1_000_000;
const MAX_UNITS = 4096;
const MAX_BATCH = 65_536;

const spans = (defaults: number[]): z.ZodDefault<z.ZodArray<z.ZodInt>> =>
  z.array(count(MAX_SPAN, 2)).length(defaults.length).default(defaults);

/** TOML dates need no quotes; its parser's dates print as they were written. */
const moment = z.union([z.string(), z.date().transform((date) => date.toISOString())]);

/** Which rows are read, and how they form series. */
const data = z.strictObject({
  /** Files and folders. With none, the synthetic market is used. */
  files: z.array(z.string().min(1)).default([]),
  synthetic: z.enum(['planted', 'random-walk']).optional(),
  syntheticRows: count(2_000_000_000).default(300_000),
  /** The synthetic market's own seed; the run's seed when absent. */
  syntheticSeed: count(2 ** 31 - 1, 0).optional(),
  /** Books to keep. With none, all but spreads and thin back months. */
  symbols: z.array(z.string().min(1)).default([]),
  from: moment.optional(),
  to: moment.optional(),
  /** A pause this long ends a series. */
  pauseMinutes: z.number().positive().default(30),
  /** Snapshots at the start of a series that only warm the averages up. */
  warmup: count(MAX_SPAN, 0).default(256),
});

/** The units that a table's times can be counted in. */
export const TIME_UNITS = ['s', 'ms', 'us', 'ns'] as const;

const name = z.string().trim().min(1);
const column = name.optional();
const levelColumns = z.union([name, z.array(name).min(1)]).optional();

/** The name of the column that plays each role. */
export const columnsSchema = z.strictObject({
  time: column,
  exchangeTime: column,
  date: column,
  symbol: column,
  venue: column,
  bidPrice: levelColumns,
  bidSize: levelColumns,
  askPrice: levelColumns,
  askSize: levelColumns,
  tradeVolume: column,
  tradeTime: column,
  tradeSize: column,
  tradeSide: column,
} satisfies Record<ColumnRole, z.ZodType>);

/** What the user's own tables do not say about themselves. */
const table = z.strictObject({
  symbol: name.optional(),
  timeUnit: z.enum(TIME_UNITS).optional(),
  timeZone: name.optional(),
  columns: columnsSchema.optional(),
});

/** Shares of all rows, in time order, before which the rest trains. Or else the trading days of each part. */
const split = z
  .strictObject({
    validation: rate().default(0.1),
    test: rate().default(0.3),
    trainDays: daysSchema.optional(),
    validationDays: daysSchema.optional(),
    testDays: daysSchema.optional(),
  })
  .refine(({ validation, test }) => validation + test < 1, 'validation and test must leave rows to train on')
  .refine(
    ({ trainDays, validationDays, testDays }) =>
      testDays !== undefined || (trainDays ?? validationDays) === undefined,
    'days to train or validate on need days to test on too (--test-days)',
  )
  .refine(({ trainDays, validationDays, testDays }) => {
    const parts = [trainDays, validationDays, testDays].filter((days) => days !== undefined).map(daysOf);
    return parts.every(({ first }, at) => at === 0 || !(first <= parts[at - 1].last));
  }, 'the days to train, to validate and to test on must come in that order, and must not overlap');

/** Which features a model reads, and the spans of their moving averages, in snapshots. Lists of spans keep their length. */
const features = z.strictObject({
  /** Groups and single features. */
  use: z.array(z.string()).max(1000).default(DEFAULT_FEATURES),
  without: z.array(z.string()).max(1000).default([]),
  /** The names in the file that `--features` gave. Their code is never among the settings. */
  user: z.array(z.string().regex(FEATURE_NAME)).max(MAX_USER_FEATURES).default([]),
  /** How the built-in features are stored. */
  precision: z.enum(['half', 'full']).default('half'),
  slowSpan: count(MAX_SPAN, 2).default(1024),
  fastSpan: count(MAX_SPAN, 2).default(32),
  trendSpan: count(MAX_SPAN, 2).default(128),
  midSpans: spans([2, 4, 16, 64, 256]),
  quoteSpans: spans([4, 16, 64]),
  flowSpans: spans([4, 16, 64, 256]),
  /** Ticks added to the measured volatility. */
  sigmaFloor: positive().default(0.05),
  /** Standardised features are clipped to plus or minus this. */
  clip: positive().default(5),
});

const labels = z.strictObject({
  maxPositiveWeight: positive().min(1).default(10),
  /** In snapshots. They are only learned, and not forecast. */
  sideHorizons: z.array(count(MAX_SPAN)).max(8).default([1, 3, 5]),
  /** Forward-return bins on each side of zero. */
  returnBins: count(100).default(5),
  /** Bins in one unit of volatility. */
  binsPerUnit: positive().default(2),
});

const optimizer = (
  learningRate: number,
  weightDecay: number,
): Record<'learningRate' | 'weightDecay' | 'clipNorm', z.ZodDefault<z.ZodNumber>> => ({
  learningRate: positive(1e30).default(learningRate),
  weightDecay: nonNegative().default(weightDecay),
  clipNorm: positive().default(1),
});

const forecaster = z
  .strictObject({
    batch: count(MAX_BATCH).default(128),
    /** Rows in a window, and lags in the causal filter. */
    window: count(2048).default(16),
    width: count(MAX_UNITS).default(32),
    hidden: count(MAX_UNITS).default(128),
    winners: count(MAX_UNITS).optional(),
    boostStrength: nonNegative(80).default(0),
    boostPeriod: count(MAX_STEPS).default(1000),
    /** The least rate at which the averaged weights follow the live ones. */
    averaging: rate().default(0.02),
    /** The share of a forecast that comes from the book with its sides exchanged. */
    mirror: nonNegative(0.5).default(0.5),
    /** Whether every other training window is of that book. */
    mirrorTraining: z.boolean().default(false),
    /** The share of the features that a training window lacks. */
    dropout: nonNegative(0.9).default(0.3),
    ...optimizer(0.005, 0.7),
  })
  .refine(({ winners = 0, hidden }) => winners <= hidden, 'winners must not exceed hidden')
  // The key comes last whether or not it was given, so that equal settings are stored as the same bytes.
  .transform(({ winners, ...given }) => ({ ...given, winners: winners ?? Math.min(64, given.hidden) }));

/** Weights of the forecaster's losses, and of each regime's rows in them. */
const loss = z.strictObject({
  direction: nonNegative().default(1),
  profitable: nonNegative().default(0.05),
  size: nonNegative().default(1),
  returnBin: nonNegative().default(0.1),
  /** Of each of the direction and the size at the side horizons. */
  side: nonNegative().default(1),
  /** At the shortest horizon; it grows in proportion to the horizon. */
  smoothness: nonNegative().default(0.1),
  trending: nonNegative().default(1),
  ranging: nonNegative().default(1),
  volatile: nonNegative().default(1),
});

const policy = z.strictObject({
  /** Rows between decisions. */
  interval: count(MAX_SPAN).default(10),
  hidden: count(MAX_UNITS).default(128),
  gamma: z.number().min(0).lt(1).default(0.9),
  targetRate: rate().default(0.02),
  /** The share of random actions while training. */
  epsilon: share().default(0.3),
  /** The policy phase takes this many steps, or as many as the forecaster did if that is more. */
  minSteps: count(MAX_STEPS).default(1500),
  validateEvery: count(MAX_STEPS).default(100),
  ...optimizer(0.001, 0.1),
});

/** The logistic regression that is reported beside the forecaster. Its learning rate falls to 0 over its steps. */
const baseline = z.strictObject({
  batch: count(MAX_BATCH).default(2048),
  steps: count(MAX_STEPS).default(1000),
  learningRate: positive(1e30).default(0.02),
});

const replay = z.strictObject({
  capacity: count(2 ** 30).default(65_536),
  batch: count(MAX_BATCH).default(256),
  alpha: share().default(0.6),
  epsilon: positive().default(1e-3),
  betaFrom: share().default(0.4),
  betaTo: share().default(1),
  betaSteps: count(MAX_STEPS).default(1500),
  /** The diversity boost acts while health is under this. */
  boostBelow: share().default(0.8),
  boostStrength: nonNegative().default(2),
});

/** Health is a moving average of `min(1, live share / liveShare) × min(1, q-gap / qGap)`. */
const health = z.strictObject({
  span: count(MAX_SPAN).default(100),
  liveShare: rate().default(0.5),
  qGap: positive().default(0.01),
  /** A unit whose output stays under this on a whole batch is dead. */
  deadBelow: positive().default(1e-6),
});

/** The forecaster is scored every `max(every, growth × step)` steps, and stops `max(patience, best step)` after its best. */
const validation = z.strictObject({
  every: count(MAX_STEPS).default(25),
  growth: share().default(0.1),
  patience: count(MAX_STEPS).default(250),
  /** The best step counts for at most this many passes over the training rows. */
  patienceEpochs: count(MAX_STEPS).default(50),
  maxRows: count(2 ** 31 - 1).default(100_000),
  /** The rows on which the importance of features is measured. */
  importanceRows: count(16_384, 1024).default(8192),
});

/** What it takes to claim a signal or a profit. */
const evidence = z.strictObject({
  /** In standard errors. */
  deviations: positive().default(4),
  blockRows: count(2 ** 31 - 1).default(1000),
  /** A block is at least this many horizons long. */
  blockHorizons: count(MAX_SPAN).default(10),
  blockDecisions: count(MAX_SPAN).default(20),
  minBlocks: count(MAX_SPAN, 2).default(20),
  resamples: count(100_000, 100).default(2000),
  /** Trading days needed for a Sharpe ratio from daily results. */
  minDays: count(MAX_SPAN, 2).default(20),
});

/** Every setting of a run, with its default and its limits. */
export const configSchema = z.strictObject({
  device: z
    .string()
    .regex(/^(auto|cpu|cuda(:\d+)?)$/, 'expected auto, cpu, cuda or cuda:N')
    .default('auto'),
  /** Trial i uses this seed plus i. */
  seed: count(2 ** 31 - 1, 0).default(1),
  trials: count(1000).default(1),
  folds: count(1000).default(1),
  /** A cap on the steps of each phase. */
  steps: count(MAX_STEPS).optional(),
  horizons: horizonsSchema.default([10, 30, 100]),
  fee: feeSchema.default(0),
  /** The units in one lot. A position is -1, 0 or 1 lots. */
  size: positive(1e15).default(1),
  /** Milliseconds from receiving a snapshot until an order reaches the exchange. */
  latency: nonNegative(3_600_000).default(1),
  /** Which book an order meets. `auto` is `in-force` for formats that hold every event, and else `next-row`. */
  fill: z.enum(FILL_RULES).default('auto'),
  /** The least time between checkpoints. It changes no result. */
  checkpointSeconds: z.number().min(0).default(30),
  data: data.prefault({}),
  table: table.prefault({}),
  split: split.prefault({}),
  features: features.prefault({}),
  labels: labels.prefault({}),
  forecaster: forecaster.prefault({}),
  loss: loss.prefault({}),
  policy: policy.prefault({}),
  baseline: baseline.prefault({}),
  replay: replay.prefault({}),
  health: health.prefault({}),
  validation: validation.prefault({}),
  evidence: evidence.prefault({}),
});

/** A run's settings, with every default filled in. `configSchema.parse({})` gives the defaults. */
export type Config = z.output<typeof configSchema>;

/** The rules of evidence. */
export type Evidence = Config['evidence'];

/** The rows at the start of a series that get no forecast: the averages warm up, and the first window fills. */
export function warmupRows({ data, forecaster }: Pick<Config, 'data' | 'forecaster'>): number {
  return Math.max(data.warmup, forecaster.window - 1);
}
