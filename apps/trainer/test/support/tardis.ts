import { writeFileSync } from 'node:fs';
import { seeded } from '@warpline/testing';
import { stringify } from 'csv-stringify/sync';

/** Writes interleaved books as a Tardis CSV. The mid tends to follow the larger best size; book i has a tick of i + 1. */
export function tardisFile(path, symbols, { rows = 5000, day = 1 } = {}) {
  const random = seeded(day);
  const levels = [0, 1, 2, 3, 4];
  const columns = levels.flatMap((i) =>
    ['asks', 'bids'].flatMap((side) => [`${side}[${i}].price`, `${side}[${i}].amount`]),
  );
  const lines = [['exchange', 'symbol', 'timestamp', 'local_timestamp', ...columns]];
  const bids = symbols.map(() => 10_000);
  for (let row = 0; row < rows; row++) {
    for (const [book, symbol] of symbols.entries()) {
      const time = 1000 * (Date.UTC(2024, 0, day, 12) + 100 * row + book);
      const [askSize, bidSize] = [1 + random.below(50), 1 + random.below(50)];
      const quotes = levels.flatMap((i) => [
        (bids[book] + 1 + i) * (book + 1),
        askSize,
        (bids[book] - i) * (book + 1),
        bidSize,
      ]);
      lines.push(['venue', symbol, time, time, ...quotes]);
      bids[book] += random.below(askSize + bidSize) < bidSize ? 1 : -1;
    }
  }
  writeFileSync(path, stringify(lines));
  return path;
}
