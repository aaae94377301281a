import type { Survey } from '@warpline/order-book';
import type { Config } from '../config/schema.ts';
import type { Split, TimeRange } from '../run/contract.ts';

/** The share of all snapshots that comes before a fold's test rows. */
function shareBefore({ split, folds }: Config, fold: number): number {
  return 1 - (split.test * (folds - fold)) / folds;
}

/** A fold's cuts in time. Folds divide the last rows; each validates just before its own, and trains before that. */
export function splitFold(survey: Survey, config: Config, fold: number): Split {
  const validates = survey.timeAt(shareBefore(config, fold) - config.split.validation);
  const tests = survey.timeAt(shareBefore(config, fold));
  return {
    train: { from: survey.firstTime, to: validates },
    validation: { from: validates, to: tests },
    test: { from: tests, to: survey.timeAt(shareBefore(config, fold + 1)) },
  };
}

/** The halves of a fold's validation: the first chooses a policy, and the second decides whether it may trade. */
export function halveValidation(survey: Survey, config: Config, fold: number): [TimeRange, TimeRange] {
  const { from, to } = splitFold(survey, config, fold).validation;
  const middle = survey.timeAt(shareBefore(config, fold) - config.split.validation / 2);
  return [
    { from, to: middle },
    { from: middle, to },
  ];
}
