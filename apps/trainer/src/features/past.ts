// A feature's only way to other rows. Each method is the recurrence `state = keep × state + add`, so that one scan
// serves them all, and none can look ahead.
import type { Book, Levels, Moment } from './book.ts';

/** Slow averages in which sizes and prices can be measured, so that a feature means the same in every book. */
export interface Usual {
  /** The mean of the best bid's and the best ask's size. */
  readonly size: number;
  /** In ticks. */
  readonly spread: number;
  /** The root mean square of the mid's change from one snapshot to the next, in ticks. It is never 0. */
  readonly volatility: number;
}

type Value = number | boolean;

/** What a feature may know of earlier snapshots in its series. docs/trainer-features.md explains each member. */
export interface Past {
  readonly book: Levels;
  readonly usual: Usual;
  previous(value: Value): number;
  average(value: Value, over: { readonly snapshots: number }): number;
  decayedSum(value: Value, over: { readonly seconds: number }): number;
  lastWhen(condition: boolean, value: Value, options?: { readonly skip?: number }): number;
  secondsSince(condition: boolean): number;
  snapshotsSince(condition: boolean): number;
}

/** One number for each snapshot. */
export type Feature = (book: Book, past: Past) => Value;

/** Which recurrence a call asks for, and its span, its seconds or its skip. */
export interface Recurrence {
  readonly kind: 'average' | 'decayedSum' | 'lastWhen';
  readonly setting: number;
}

/** Moves a recurrence on by one snapshot, and gives its result there. */
export type Recall = (recurrence: Recurrence, keep: number, add: number) => number;

/** A recurrence holds its state, and the states that it had before it was last replaced. */
export const HISTORY = 4;

/** A recurrence's state after one more snapshot. One that is replaced leaves no trace, even if it is NaN. */
export function nextState(state: number, keep: number, add: number): number {
  // Multiplied first, so that the choice is no branch, on which a scan's lanes would diverge.
  const kept = keep * state;
  return (keep === 0 ? 0 : kept) + add;
}

/** A recurrence's history after one more snapshot. */
export function advance(history: readonly number[], keep: number, add: number): number[] {
  const [state, first, second, third] = history;
  const isReplaced = keep === 0;
  return [
    nextState(state, keep, add),
    isReplaced ? state : first,
    isReplaced ? first : second,
    isReplaced ? second : third,
  ];
}

/** Which element of its history is a recurrence's result. */
export const skipOf = ({ kind, setting }: Recurrence): number => (kind === 'lastWhen' ? setting : 0);

/** The `past` of one feature at one snapshot. */
export function pastOf({ book, before }: Moment, usual: Usual, recall: Recall): Past {
  const lastWhen = (condition: boolean, value: Value, skip: number): number =>
    recall({ kind: 'lastWhen', setting: skip }, condition ? 0 : 1, condition ? Number(value) : 0);
  return {
    book: before,
    usual,
    previous(value) {
      const earlier = lastWhen(true, value, 1);
      return book.index === 0 ? Number(value) : earlier;
    },
    average(value, { snapshots }) {
      // Dividing by the weight gathered so far removes the bias toward zero at the start of a series.
      const share = -1 / snapshots / Math.expm1((book.index + 1) * Math.log1p(-1 / snapshots));
      return recall({ kind: 'average', setting: snapshots }, 1 - share, share * Number(value));
    },
    decayedSum: (value, { seconds }) =>
      recall({ kind: 'decayedSum', setting: seconds }, Math.exp(-book.elapsed / seconds), Number(value)),
    lastWhen: (condition, value, { skip = 0 } = {}) => lastWhen(condition, value, skip),
    secondsSince: (condition) => book.time - lastWhen(condition, book.time, 0),
    snapshotsSince: (condition) => book.index - lastWhen(condition, book.index, 0),
  };
}
