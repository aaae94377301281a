import { EVENT, NOT_LAST, ROW_FLAG, type RowBatch } from '../../rows.ts';
import { ACTION, FLAG, SIDE } from './dbn-layout.ts';
import { CME } from './publishers.ts';

/** Sets a row's event and trade volume from the character codes of Databento's action and side. */
export function setEvent(batch: RowBatch, row: number, action: number, side: number, size: number): void {
  if (action === ACTION.trade) {
    batch.event[row] = EVENT.trade;
    if (side === SIDE.buy) batch.tradeVolume[row] = size;
    else batch.tradeVolume[row] = side === SIDE.sell ? -size : 0;
  } else {
    batch.event[row] = action === ACTION.clear ? EVENT.clear : EVENT.quote;
    batch.tradeVolume[row] = 0;
  }
}

/**
 * Converts Databento's flags to {@link ROW_FLAG} bits. `flags` is NaN if the file has none. A CME trade row still
 * shows the book from before the trade, so it is partial unless it has F_LAST, even in a file without flags.
 */
export function toRowFlags(flags: number, action: number, publisher: number): number {
  const problems =
    (flags & FLAG.maybeBadBook ? ROW_FLAG.badBook : 0) | (flags & FLAG.badReceiveTime ? ROW_FLAG.badTime : 0);
  if (flags & FLAG.last) return problems;
  if (action === ACTION.trade && publisher === CME) return problems | ROW_FLAG.partial;
  return Number.isNaN(flags) ? 0 : problems | ROW_FLAG.unmarked;
}

/** Makes a row a sample. Its flags are those of the interval's last event, so only a bad book still matters. */
export function setSample(batch: RowBatch, row: number, flags: number): void {
  batch.flags[row] = flags & FLAG.maybeBadBook ? ROW_FLAG.badBook : 0;
  batch.exchangeTime[row] = 0n;
  batch.event[row] = EVENT.quote;
  batch.tradeVolume[row] = 0;
}

/** Converts {@link ROW_FLAG} bits to Databento's flags. */
export function fromRowFlags(flags: number): number {
  return (
    (flags & NOT_LAST ? 0 : FLAG.last) |
    (flags & ROW_FLAG.badBook ? FLAG.maybeBadBook : 0) |
    (flags & ROW_FLAG.badTime ? FLAG.badReceiveTime : 0)
  );
}

/**
 * Uses the exchange time for a row whose receive time is missing and flagged as bad, and returns whether it could.
 * Nobody saw the book that early, so the row joins the next event instead of becoming a snapshot.
 */
export function replaceReceiveTime(batch: RowBatch, row: number): boolean {
  if (!(batch.flags[row] & ROW_FLAG.badTime) || batch.exchangeTime[row] <= 0n) return false;
  batch.time[row] = batch.exchangeTime[row];
  batch.flags[row] |= ROW_FLAG.partial;
  return true;
}
