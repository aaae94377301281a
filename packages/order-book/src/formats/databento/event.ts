import { EVENT, type RowBatch } from '../../rows.ts';
import { ACTION, SIDE } from './dbn-layout.ts';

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
