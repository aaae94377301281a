import { EVENT, ROW_FLAG } from '../rows.ts';
import { Instant } from '../time.ts';

/**
 * Accumulates a book's rows since its last complete event. They are added to the snapshot when the event
 * completes.
 */
export class OpenEvent {
  isOpen = false;
  /** The receive time of its first row. */
  readonly start = new Instant();
  tradeVolume = 0;
  isTrade = false;
  isBadBook = false;
  /** Its latest halt, resumption or clear, or `EVENT.quote` if it has none. */
  statusEvent: number = EVENT.quote;

  add(time: Instant, event: number, tradeVolume: number, flags: number): void {
    if (!this.isOpen) this.start.copy(time);
    this.isOpen = true;
    if (flags & ROW_FLAG.badBook) this.isBadBook = true;
    if (event === EVENT.trade) {
      this.tradeVolume += tradeVolume;
      this.isTrade = true;
    } else if (event !== EVENT.quote) this.statusEvent = event;
  }

  reset(): void {
    this.isOpen = false;
    this.tradeVolume = 0;
    this.isTrade = false;
    this.isBadBook = false;
    this.statusEvent = EVENT.quote;
  }
}
