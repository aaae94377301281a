import { writeFileSync } from 'node:fs';
import { seeded } from '@warpline/testing';

const F_LAST = 128;
const LEVELS = Array.from({ length: 10 }, (_, level) => String(level).padStart(2, '0'));
const HEADER = [
  'ts_recv,ts_event,rtype,publisher_id,instrument_id,action,side,size,flags',
  ...LEVELS.map((level) => `bid_px_${level},ask_px_${level},bid_sz_${level},ask_sz_${level}`),
  'symbol',
].join();

/**
 * Writes a market of coin tosses as CME sends it. A trade's row still holds the old book and lacks F_LAST, and the
 * book that it left follows microseconds later. Taken as two snapshots, the first gives the second away.
 */
export function cmeFile(path, events = 9000) {
  const random = seeded(5);
  const lines = [HEADER];
  let time = 1_719_842_400_000_000_000n;
  let bid = 22_000;
  const row = (delay, action, side, flags) => {
    const levels = LEVELS.map(
      (_, level) =>
        `${((bid - level) / 4).toFixed(2)},${((bid + 1 + level) / 4).toFixed(2)},${1 + random.below(40)},${1 + random.below(40)}`,
    );
    lines.push([time + delay, time, 10, 1, 118, action, side, 5, flags, ...levels, 'ESU4'].join());
  };
  for (let event = 0; event < events; event++) {
    time += BigInt(1_000_000 + random.below(20_000_000));
    if (random.below(3) === 0) {
      const buys = random.below(2) === 0;
      row(100_000n, 'T', buys ? 'B' : 'A', 0);
      bid += buys ? 1 : -1;
    }
    row(105_000n, 'A', 'B', F_LAST);
  }
  writeFileSync(path, `${lines.join('\n')}\n`);
  return path;
}
