// Reads the records of format 1 into today's shapes. The files themselves are not changed here.
import { migrateSettings } from '../config/released.ts';
import { configSchema } from '../config/schema.ts';
import { tradingDaysPerYear } from '../dataset/calendar.ts';
import type { Figures, HorizonScore } from '../evaluate/results.ts';
import { dailySharpe, type Performance, type Sharpe } from '../stats/performance.ts';
import type { FoldResult, Manifest } from './formats.ts';

/** Fills in the settings that format 1 did not have. */
export function migrateManifest(manifest: Manifest): Manifest {
  return { ...manifest, config: configSchema.parse(migrateSettings(manifest.config)), userFeatures: {} };
}

function withoutShortInterval<Score extends HorizonScore>(score: Score): Score {
  return score.tooShort ? { ...score, aucDeviation: null, aucInterval: null } : score;
}

function migrateSharpe({ sharpe, blocks }: Performance, { config, data }: Manifest): Sharpe | null {
  if (sharpe?.basis === 'day')
    return dailySharpe(sharpe.ratio, sharpe.days, tradingDaysPerYear([], data.files));
  return sharpe && blocks < config.evidence.minBlocks ? { ...sharpe, interval: null } : sharpe;
}

function migrateFigures<Stored extends Figures>(figures: Stored, manifest: Manifest): Stored {
  const migrate = (performance: Performance): Performance => ({
    ...performance,
    unit: 'price',
    // Format 1 kept no prices, so nothing can be put in basis points.
    netBp: Number.NaN,
    turnover: Number.NaN,
    unfilled: 0,
    sharpe: migrateSharpe(performance, manifest),
  });
  return {
    ...figures,
    horizons: figures.horizons.map(withoutShortInterval),
    policy: migrate(figures.policy),
    learnedPolicy: migrate(figures.learnedPolicy),
  };
}

/** Corrects what can be corrected without the data. Figures that format 1 did not take are unknown. */
export function migrateResult(stored: FoldResult, manifest: Manifest): FoldResult {
  const { ensemble } = stored;
  const horizonsOf = <Score extends HorizonScore>(scores: readonly Score[]): Score[] =>
    scores.map((score) => ({ ...withoutShortInterval(score), fillAuc: null }));
  return {
    ...stored,
    format: 1,
    models: stored.models.map((model) => {
      const { gate, ...rest } = model as typeof model & { gate: { trades: boolean } };
      const books = model.books.map((book) => migrateFigures(book, manifest));
      return { ...migrateFigures(rest, manifest), flat: !gate.trades, books };
    }),
    ensemble: {
      ...ensemble,
      horizons: horizonsOf(ensemble.horizons),
      books: ensemble.books.map((book) => ({
        ...book,
        feedDelayMs: null,
        horizons: horizonsOf(book.horizons).map((score) => ({ ...score, secondsRange: null })),
      })),
    },
    fillAucs: ensemble.books.map((book) => book.horizons.map(() => ({ auc: null, movedRows: 0 }))),
  };
}
