import { formatTime, type Survey } from '@warpline/order-book';
import { daysOf } from '../config/days.ts';
import type { Config } from '../config/schema.ts';
import { UsageError } from '../errors.ts';
import type { TradingCalendar } from './calendar.ts';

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

const earlier = (a: bigint, b: bigint): bigint => (a < b ? a : b);
const dayText = (day: number): string => String(day).replace(/(\d\d)(\d\d)$/, '-$1-$2');

/** The time that some trading days cover. */
function timeOfDays({ times }: TradingCalendar, part: string, days: string): TimeRange {
  const { first, last } = daysOf(days);
  const all = [...times.keys()].sort();
  const own = all.filter((day) => day >= first && day <= last).map((day) => times.get(day) as TimeRange);
  if (own.length > 0) return { from: own[0].from, to: own[own.length - 1].to };
  throw new UsageError(
    `The data has no snapshot on ${days}, the days to ${part} on.\nIts trading days run from ${dayText(all[0])} to ${dayText(all[all.length - 1])}.`,
  );
}

/** The share of all snapshots that comes before a time. */
function shareAt(survey: Survey, time: bigint): number {
  let [low, high] = [0, 1];
  for (let step = 0; step < 40; step++) {
    const middle = (low + high) / 2;
    if (survey.timeAt(middle) < time) low = middle;
    else high = middle;
  }
  return high;
}

/** Cuts by trading days. Where books' days overlap, the later part takes the time that they share. */
function splitByDays(
  survey: Survey,
  calendar: TradingCalendar,
  split: Config['split'],
  testDays: string,
): Split {
  const test = timeOfDays(calendar, 'test', testDays);
  const given = split.validationDays && timeOfDays(calendar, 'validate', split.validationDays);
  const next = given ? given.from : test.from;
  const { from, to } = split.trainDays
    ? timeOfDays(calendar, 'train', split.trainDays)
    : { from: survey.firstTime, to: next };
  const end = earlier(to, next);
  if (given)
    return {
      train: { from, to: end },
      validation: { from: given.from, to: earlier(given.to, test.from) },
      test,
    };
  // Validation takes the end of the training days, in the proportion that it has when the data is cut by shares.
  const [before, after] = [shareAt(survey, from), shareAt(survey, end)];
  const validates = survey.timeAt(after - ((after - before) * split.validation) / (1 - split.test));
  return { train: { from, to: validates }, validation: { from: validates, to: end }, test };
}

/** A fold's cuts in time: by the days that the settings name, or else by shares of the snapshots. */
export function splitData(
  { survey, calendar }: { survey: Survey; calendar: TradingCalendar },
  settings: SplitSettings,
  fold: number,
): Split {
  const { testDays } = settings.split;
  return testDays === undefined
    ? splitFold(survey, settings, fold)
    : splitByDays(survey, calendar, settings.split, testDays);
}
