import { fromDecimalUnits } from '../decimal.ts';
import { DECIMALS, greatestCommonDivisor } from './tick.ts';

/** The share of snapshots that must lie on the opening tick. */
const COVERAGE = 0.9;
/** Real books have a handful of distinct steps. The cap keeps the work per series constant. */
const MAX_DISTINCT_STEPS = 256;

/** Counts snapshots by the largest step that divides all their prices, to find a tick that stray prices cannot move. */
export class StepHistogram {
  private counts = new Map<bigint, number>();

  /** `step` is in units of 10^-18. */
  add(step: bigint, snapshots = 1): void {
    this.counts.set(step, (this.counts.get(step) ?? 0) + snapshots);
  }

  merge(other: StepHistogram): void {
    for (const [step, snapshots] of other.counts) this.add(step, snapshots);
    if (this.counts.size > MAX_DISTINCT_STEPS)
      this.counts = new Map(this.ranked().slice(0, MAX_DISTINCT_STEPS));
  }

  /** The common divisor of the most frequent steps, taking as few as cover nine snapshots in ten. In price units. */
  commonStep(): number {
    const ranked = this.ranked();
    const total = ranked.reduce((sum, [, snapshots]) => sum + snapshots, 0);
    let common = 0n;
    for (const [step] of ranked) {
      const finer = greatestCommonDivisor(step, common);
      if (finer === common) continue;
      common = finer;
      const covered = ranked.reduce((sum, [other, count]) => (other % finer === 0n ? sum + count : sum), 0);
      if (covered >= COVERAGE * total) break;
    }
    return fromDecimalUnits(common, DECIMALS);
  }

  /** The most frequent first, and among equals the largest. */
  private ranked(): [step: bigint, snapshots: number][] {
    return [...this.counts].sort(([a, countA], [b, countB]) => countB - countA || Number(b - a));
  }
}
