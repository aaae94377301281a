import { InputError } from '../errors.ts';
import { describeLevels, EVENT, ROW_FLAG, type RowBatch } from '../rows.ts';
import { formatTime, SECOND } from '../time.ts';

const MILLISECOND = 1_000_000n;

/** For each format, the finest time step that suggests rounding. LOBSTER's early years really are in milliseconds. */
const ROUNDING_STEPS = new Map([
  ['databento-csv', MILLISECOND],
  ['databento-json', MILLISECOND],
  ['databento-parquet', MILLISECOND],
  ['tardis', MILLISECOND],
  ['tardis-quotes', MILLISECOND],
  ['tardis-updates', MILLISECOND],
  ['binance-updates', SECOND],
  ['table', SECOND],
  ['lobster', 10n * MILLISECOND],
  ['dbn', SECOND],
]);

/** How many distinct times must be multiples of the step, to refuse a file before its end. */
const CONCLUSIVE_TIMES = 32;
/** Among whole seconds one collision is enough. A clock that really counts milliseconds can have a few. */
const MIN_COLLISIONS_BELOW_A_SECOND = 5;

/**
 * Refuses a file whose times were rounded, so that different states of one book share a time and would be merged.
 * Samples taken at round times have no such collisions.
 */
export class RoundedTimesCheck {
  /** Becomes undefined once a time is not a multiple of it, which ends the check. */
  private step: bigint | undefined;
  private areWholeSeconds = true;
  private times = 0;
  private lastTime = -1n;
  private collisions = 0;
  private firstCollision = 0n;

  constructor(
    private readonly file: string,
    format: string,
  ) {
    this.step = ROUNDING_STEPS.get(format);
  }

  add(batch: RowBatch): void {
    const previousRows = new Map<number, number>();
    for (let row = 0; row < batch.count && this.step; row++) {
      const time = batch.time[row];
      // The vendor itself says that these times are inaccurate, or the row has no book.
      if (batch.flags[row] & (ROW_FLAG.badTime | ROW_FLAG.noSnapshot)) continue;
      if (time % this.step !== 0n) this.step = undefined;
      this.areWholeSeconds &&= time % SECOND === 0n;
      if (time !== this.lastTime) this.times++;
      this.lastTime = time;
      const previous = previousRows.get(batch.book[row]);
      previousRows.set(batch.book[row], row);
      if (previous !== undefined && collide(batch, previous, row) && this.collisions++ === 0) {
        this.firstCollision = time;
      }
    }
    if (this.times >= CONCLUSIVE_TIMES) this.finish();
  }

  finish(): void {
    if (!this.step || this.collisions < (this.areWholeSeconds ? 1 : MIN_COLLISIONS_BELOW_A_SECOND)) return;
    throw new InputError(
      'the times were rounded when the file was saved, so different states of one book share the time ' +
        `${formatTime(this.firstCollision)}. Use a file with the full times. If another column holds their fractions, add it to them.`,
      { file: this.file },
    );
  }
}

/** Whether two rows of a book are different states at one time. A trade and the book after it are one event. */
function collide(batch: RowBatch, first: number, second: number): boolean {
  const isOneEvent = batch.event[first] !== EVENT.quote;
  return (
    batch.time[first] === batch.time[second] &&
    !isOneEvent &&
    describeLevels(batch, first) !== describeLevels(batch, second)
  );
}
