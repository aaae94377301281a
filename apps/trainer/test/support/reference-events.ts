// The features of trades, quotes and orders in plain float64, written from their definitions.
import { ema } from './reference.ts';

const { asinh, log, log1p, sign } = Math;
const TIMES = { '10ms': 0.01, '300ms': 0.3, '3s': 3, '30s': 30 };

/** For each level of one snapshot, whether it holds more than another does at that price, as far as the other shows. */
function exceeds({ prices, sizes }, other) {
  const held = new Map(other.prices.map((price, level) => [price, other.sizes[level]]).reverse());
  return prices.map((price, level) => price >= other.prices.at(-1) && sizes[level] > (held.get(price) ?? 0));
}

/** One series' features, by name. */
export function referenceEventFeatures(books, sigma) {
  const rows = [...books.keys()];
  const before = (row) => Math.max(row - 1, 0);
  const seconds = (from, to) => Number(books[to].time - books[from].time) / 1e9;
  // For each row, the last row at which a condition held.
  const latest = (holds) => {
    const found = [];
    return rows.map((row) => {
      if (holds(row)) found.push(row);
      return found.at(-1);
    });
  };
  const secondsSince = (holds) => latest(holds).map((at = 0, row) => log(seconds(at, row) + 1e-4));
  const snapshotsSince = (holds) => latest(holds).map((at = 0, row) => log1p(row - at));
  const decayed = (values, time) => {
    let total = 0;
    return rows.map((row) => {
      total = total / Math.exp(seconds(before(row), row) / time) + values[row];
      return total;
    });
  };

  const features = {};
  const lostBest = {};
  for (const [side, better] of [
    ['bid', 1],
    ['ask', -1],
  ]) {
    const levels = books.map((book) => ({
      prices: book[`${side}s`].map((price) => better * price),
      sizes: book[`${side}Sizes`],
    }));
    const step = (row, level = 0) => levels[row].prices[level] - levels[before(row)].prices[level];
    const changes = {
      Added: rows.map((row) => exceeds(levels[row], levels[before(row)])),
      Removed: rows.map((row) => exceeds(levels[before(row)], levels[row])),
    };
    lostBest[side] = changes.Removed.map(([best]) => best);
    const own = {
      Step: latest(step).map((at, row) => asinh(step(at ?? 0) / sigma[row])),
      Advances4: ema(
        rows.map((row) => step(row) > 0),
        4,
      ),
      StepSnapshots: snapshotsSince(step),
      StepSeconds: secondsSince(step),
      Advances16: ema(
        rows.map((row) => step(row) > 0),
        16,
      ),
      Retreats16: ema(
        rows.map((row) => step(row) < 0),
        16,
      ),
      Age2: secondsSince((row) => step(row, 1)),
      Age3: secondsSince((row) => step(row, 2)),
      AdvanceSeconds: secondsSince((row) => step(row) > 0),
      AdvanceSnapshots: snapshotsSince((row) => step(row) > 0),
    };
    const net = rows.map(
      (row) => changes.Added[row].filter(Boolean).length - changes.Removed[row].filter(Boolean).length,
    );
    for (const [name, time] of Object.entries(TIMES)) {
      own[`Orders${name}`] = decayed(net, time).map(asinh);
      own[`Drift${name}`] = decayed(
        rows.map((row) => step(row)),
        time,
      ).map((drift, row) => asinh(drift / sigma[row]));
    }
    for (const [change, byRow] of Object.entries(changes)) {
      for (const [depth, range] of Object.entries({ Best: [0, 1], Near: [1, 3], Deep: [3, 10] })) {
        const happened = byRow.map((byLevel) => byLevel.slice(...range).includes(true));
        for (const span of [4, 16, 64]) own[change + depth + span] = ema(happened, span);
      }
    }
    for (const [name, values] of Object.entries(own)) features[side + name] = values;
  }

  for (const [name, time] of Object.entries(TIMES)) {
    features[`buying${name}`] = decayed(
      books.map(({ volume }) => sign(volume)),
      time,
    ).map(asinh);
    features[`activity${name}`] = decayed(
      books.map(() => 1),
      time,
    ).map(log);
  }
  const isTrade = (row) => books[row].isTrade;
  const priceAt = (row) => {
    const [{ volume }, { bids, asks, mid }] = [books[row], books[before(row)]];
    if (volume > 0 && lostBest.ask[row]) return asks[0];
    return volume < 0 && lostBest.bid[row] ? bids[0] : mid;
  };
  const offsets = latest(isTrade).map((at, row) => (at === undefined ? 0 : priceAt(at) - books[row].mid));
  return {
    ...features,
    lastTradePrice: offsets.map((offset, row) => asinh(offset / sigma[row])),
    lastTradeInSpread: offsets.map((offset, row) => asinh(offset / Math.max(books[row].spread, 0.5))),
    lastTradeSide: latest(isTrade).map((at) => sign(books[at]?.volume ?? 0)),
    lastTradeSnapshots: snapshotsSince(isTrade),
    lastTradeSeconds: secondsSince(isTrade),
  };
}
