import { fromRows, survey, syntheticMarket } from '@warpline/order-book';
import { seeded } from '@warpline/testing';
import { configSchema } from '../../src/config/schema.ts';
import { loadSnapshots } from '../../src/dataset/load.ts';

export const OPENING = 1_719_980_600_000_000_000n;

/** Every part of the engine, at a size that trains in a moment. */
export function smallSettings(overrides = {}) {
  const small = {
    horizons: [5, 20],
    steps: 40,
    data: { warmup: 50 },
    forecaster: { batch: 32, window: 8, width: 16, hidden: 16, winners: 8, learningRate: 0.01 },
    policy: { hidden: 16, interval: 5, validateEvery: 20, learningRate: 0.01 },
    baseline: { batch: 256, steps: 30 },
    replay: { capacity: 512, batch: 32 },
    validation: { every: 10 },
    evidence: { blockRows: 100, blockHorizons: 5, blockDecisions: 5, resamples: 200 },
  };
  for (const [key, value] of Object.entries(overrides)) {
    small[key] = value?.constructor === Object ? { ...small[key], ...value } : value;
  }
  return configSchema.parse(small);
}

/**
 * An untidy book: gaps between levels, missing levels, locked and one-sided rows, bursts, trades, and prices that
 * wander below zero.
 */
export function untidyRows({ seed, rows, symbol = 'A', start = OPENING, tick = 0.25 }) {
  const random = seeded(seed);
  const below = (bound) => Math.floor(random.uniform() * bound);
  let bid = 3;
  let time = start;
  const side = (best, direction) => {
    let price = best;
    return Array.from({ length: below(8) === 0 ? 1 + below(9) : 10 }, (_, level) => {
      if (level > 0) price += direction * (1 + below(2));
      return [price * tick, 1 + below(300)];
    });
  };
  return Array.from({ length: rows }, (_, row) => {
    if (below(3) === 0) bid += below(5) - 2;
    time += BigInt(1 + below(below(2) === 0 ? 1e6 : 1e8));
    const ask = bid + (below(20) === 0 ? 0 : 1 + below(3));
    const oneSided = row > 0 && below(40) === 0;
    const trade = below(6) === 0 ? below(201) - 100 : undefined;
    return { symbol, time, bids: side(bid, -1), asks: oneSided ? [] : side(ask, 1), trade };
  });
}

/** The same market with bids and asks exchanged, and prices upside down. */
export function mirroredRows(rows) {
  const flip = (levels) => levels.map(([price, size]) => [-price, size]);
  return rows.map(({ bids, asks, trade, ...row }) => ({
    ...row,
    bids: flip(asks),
    asks: flip(bids),
    trade: trade && -trade,
  }));
}

export const surveyRows = (rows) => survey([fromRows('rows', () => rows, { hasEveryEvent: true })]);

export const surveySynthetic = (options = {}) =>
  survey([syntheticMarket({ kind: 'planted', rows: 8000, ...options })]);

export const loadRows = async (device, rows, config) => loadSnapshots(device, await surveyRows(rows), config);

/** Each series' snapshots as plain objects, with prices in ticks. */
export async function plainSeries(found) {
  const series = found.series.map(() => []);
  for await (const chunk of found.chunks()) {
    for (let row = 0; row < chunk.count; row++) {
      const levels = (name) => [...chunk[name].subarray(10 * row, 10 * row + 10)];
      series[chunk.series].push({
        bids: levels('bidPrice'),
        asks: levels('askPrice'),
        bidSizes: levels('bidSize'),
        askSizes: levels('askSize'),
        mid: (chunk.bidPrice[10 * row] + chunk.askPrice[10 * row]) / 2,
        spread: chunk.askPrice[10 * row] - chunk.bidPrice[10 * row],
        time: chunk.time[row],
        until: chunk.until[row],
        volume: chunk.tradeVolume[row],
        isTrade: chunk.isTrade[row],
      });
    }
  }
  return series;
}
