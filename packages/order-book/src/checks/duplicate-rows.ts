import { formatCount, InputError } from '../errors.ts';
import { describeLevels, EVENT, type RowBatch } from '../rows.ts';

/** How many distinct times must have only repeated rows: at the end of a file, and to refuse it before its end. */
const MIN_TIMES = 4;
const CONCLUSIVE_TIMES = 100;
const MAX_ROWS_AT_ONE_TIME = 10_000;

/**
 * Refuses a source in which every row is repeated, because its trades would count twice. Real data has some
 * identical neighbours, so a repeat is never dropped. Without trades, repeats merge and change nothing.
 */
export class DuplicateRowsCheck {
  private isCleared = false;
  private hasTrades = false;
  private times = 0;
  private rows = 0;
  private time = -1n;
  /** Whether each row at the current time has been repeated. After a sort by time, copies need not be adjacent. */
  private readonly repeated = new Map<string, boolean>();

  constructor(private readonly file: string) {}

  add(batch: RowBatch): void {
    for (let row = 0; row < batch.count && !this.isCleared; row++) {
      if (batch.time[row] !== this.time) this.endTime(CONCLUSIVE_TIMES);
      this.time = batch.time[row];
      this.rows++;
      this.hasTrades ||= batch.event[row] === EVENT.trade;
      const key = `${batch.book[row]} ${batch.event[row]} ${batch.tradeVolume[row]} ${describeLevels(batch, row)}`;
      this.repeated.set(key, this.repeated.has(key));
      this.isCleared ||= this.repeated.size > MAX_ROWS_AT_ONE_TIME;
    }
  }

  finish(): void {
    this.endTime(MIN_TIMES);
  }

  private endTime(timesNeeded: number): void {
    if (this.repeated.size > 0) this.times++;
    this.isCleared ||= [...this.repeated.values()].includes(false);
    this.repeated.clear();
    if (this.isCleared || !this.hasTrades || this.times < timesNeeded) return;
    throw new InputError(
      `every row appears twice (checked over the first ${formatCount(this.rows)}), so trades would count twice. ` +
        "Use the vendor's file, rather than two copies of it merged together.",
      { file: this.file },
    );
  }
}
