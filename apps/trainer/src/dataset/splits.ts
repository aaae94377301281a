import { formatTime, type Survey } from '@warpline/order-book';
import type { Config } from '../config/schema.ts';

/** Nanoseconds since the epoch: `from` is included and `to` is not. */
export interface TimeRange {
  readonly from: bigint;
  readonly to: bigint;
}

/** A range of time as ISO text: `from` is included and `to` is not. */
export interface Period {
  readonly from: string;
  readonly to: string;
}

/** One walk-forward fold. */
export interface Split {
  readonly train: TimeRange;
  readonly validation: TimeRange;
  readonly test: TimeRange;
}

type SplitSettings = Pick<Config, 'split' | 'folds'>;

/** A range as ISO text. */
export function periodOf({ from, to }: TimeRange): Period {
  return { from: formatTime(from), to: formatTime(to) };
}

/** The share of all snapshots that comes before a fold's test rows. */
function shareBefore({ split, folds }: SplitSettings, fold: number): number {
  return 1 - (split.test * (folds - fold)) / folds;
}

/** A fold's cuts in time. Folds divide the last rows; each validates just before its own, and trains before that. */
export function splitFold(survey: Survey, settings: SplitSettings, fold: number): Split {
  const validates = survey.timeAt(shareBefore(settings, fold) - settings.split.validation);
  const tests = survey.timeAt(shareBefore(settings, fold));
  return {
    train: { from: survey.firstTime, to: validates },
    validation: { from: validates, to: tests },
    test: { from: tests, to: survey.timeAt(shareBefore(settings, fold + 1)) },
  };
}
