// The policy's world: what it sees, and what an action earns. Positions and actions are 0, 1 and 2 for short, flat and long.
import { rowwise } from '@warpline/kernel';
import { TERM } from '../dataset/fills.ts';
import { costAt, type Market, seriesOf, volatilityOver } from '../dataset/market.ts';
import { cached } from '../kernel-cache.ts';
import { POSITIONS } from '../model/networks.ts';
import { stateTail } from '../model/policy-state.ts';
import { isHeld, orderIndex } from '../stats/costs.ts';
import { isMirroredWindow } from './variants.ts';

interface Observation {
  readonly carried: readonly number[];
  readonly logits: readonly number[];
  /** Of the snapshot at which the order is sent. */
  readonly terms: readonly number[];
}

/** A state for each snapshot, holding a position drawn at random. */
export const observe = rowwise(({ carried, logits, terms }: Observation, random) => {
  const position = random.integer(POSITIONS);
  return { position, rest: [...carried, ...stateTail(logits, terms[TERM.quoted], position)] };
}, cached('observe'));

interface Decision extends Observation, Market {
  readonly window: number;
  /** Whether the batch has mirrored windows. */
  readonly mirrors: boolean;
  readonly position: number;
  readonly action: number;
  readonly fill: number;
  readonly sigma: number;
  readonly interval: number;
}

/** Fills each order, and gives its reward and the state at the next decision, whose `logits` it is given. */
export const trade = rowwise((decision: Decision) => {
  const { logits, terms, position, action, fill, sigma, interval } = decision;
  // To buy in the mirrored book is to sell in the real one.
  const side = decision.mirrors && isMirroredWindow(decision.window) ? -1 : 1;
  const lots = side * (action - position);
  // Nothing changes hands unless a valid book holds the whole order.
  const isFilled = lots !== 0 && fill >= 0 && isHeld(decision.slippage[fill][orderIndex(lots)]);
  const paid = isFilled ? Math.abs(lots) * costAt(decision, seriesOf(decision.ends, fill), fill, lots) : 0;
  const after = isFilled ? action : position;
  return {
    reward: side * (after - 1) * terms[TERM.gain] - paid / volatilityOver(sigma, interval),
    rest: [...decision.carried, ...stateTail(logits, terms[TERM.nextQuoted], after)],
  };
}, cached('trade'));
