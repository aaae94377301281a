// Features, labels and fills in plain float64, written from their definitions.
const { abs, asinh, log, log1p, sqrt } = Math;
const sum = (values) => values.reduce((total, value) => total + value, 0);
const over = (value, unit) => (unit === 0 ? 0 : value / unit);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export function ema(values, span) {
  let total = 0;
  return values.map((value, row) => {
    total = (1 - 1 / span) * total + value / span;
    return total / (1 - (1 - 1 / span) ** (row + 1));
  });
}

function orderFlow(before, now, level) {
  const bids =
    (now.bids[level] >= before.bids[level]) * now.bidSizes[level] -
    (now.bids[level] <= before.bids[level]) * before.bidSizes[level];
  const asks =
    (now.asks[level] <= before.asks[level]) * now.askSizes[level] -
    (now.asks[level] >= before.asks[level]) * before.askSizes[level];
  return bids - asks;
}

/** One series' features at the default spans, as 64 columns, with its sigma and its regime's three shares. */
export function referenceFeatures(books) {
  const each = (measure) => books.map((book, row) => measure(book, row, books[Math.max(0, row - 1)]));
  const best = each((book) => (book.bidSizes[0] + book.askSizes[0]) / 2);
  const width = each((book) => Math.max(book.spread, 0.5));
  const change = each((book, _, before) => book.mid - before.mid);
  const squares = change.map((value) => value ** 2);
  const gap = each((book, _, before) => log(Number(book.time - before.time) / 1e9 + 1e-6));
  const [depth, wide, fastWidth] = [ema(best, 1024), ema(width, 1024), ema(width, 32)];
  const sigma = ema(squares, 1024).map((square) => 0.05 + sqrt(square));

  const flows = books[0].bids.map((_, level) =>
    each((book, row, before) => asinh(orderFlow(before, book, level) / depth[row])),
  );
  const meanFlow = each((_, row) => sum(flows.map((flow) => flow[row])) / 10);
  const traded = each((book, row) => asinh(book.volume / depth[row]));
  const imbalance = (levels) =>
    each((book) => {
      const [bids, asks] = [sum(book.bidSizes.slice(0, levels)), sum(book.askSizes.slice(0, levels))];
      return (bids - asks) / (bids + asks);
    });
  const size = (side, level) => each((book, row) => log1p(book[side][level] / depth[row]));
  const distance = (side, level) =>
    each((book, row) => log1p(abs(book[side][level] - book[side][0]) / wide[row]));
  const momentum = (prices, spans) =>
    spans.map((span) =>
      ema(prices, span).map((mean, row) => asinh((prices[row] - mean) / (sigma[row] * sqrt(span)))),
    );

  const agitation = ema(squares, 32).map((square, row) => sqrt(square) / sigma[row]);
  const travel = ema(change.map(abs), 128);
  const efficiency = ema(change, 128).map((drift, row) => over(abs(drift), travel[row]));
  const slowGap = ema(gap, 1024);
  const columns = [
    ...flows,
    ...[1, 2, 3, 5, 10].map(imbalance),
    ...[0, 1, 2].flatMap((level) => [size('bidSizes', level), size('askSizes', level)]),
    ...[1, 2, 4, 9].flatMap((level) => [distance('bids', level), distance('asks', level)]),
    ...momentum(
      each((book) => book.mid),
      [2, 4, 16, 64, 256],
    ),
    ...momentum(
      each((book) => book.bids[0]),
      [4, 16, 64],
    ),
    ...momentum(
      each((book) => book.asks[0]),
      [4, 16, 64],
    ),
    ...[flows[0], meanFlow, traded].flatMap((flow) => [4, 16, 64, 256].map((span) => ema(flow, span))),
    traded,
    each((book) => book.isTrade),
    gap,
    width.map(log),
    each((_, row) => log(width[row] / fastWidth[row])),
    change.map((value) => Number(value !== 0)),
    agitation,
    each((_, row) => log(sigma[row] / wide[row])),
    efficiency,
    each((_, row) => log(width[row] / wide[row])),
    each((_, row) => log(best[row] / depth[row])),
    ema(gap, 32).map((fast, row) => fast - slowGap[row]),
  ];
  const regimes = each((_, row) => {
    const volatile = clamp(agitation[row] - 1, 0, 1);
    return {
      volatile,
      trending: (1 - volatile) * efficiency[row],
      ranging: (1 - volatile) * (1 - efficiency[row]),
    };
  });
  return { rows: each((_, row) => columns.map((column) => column[row])), sigma, regimes };
}

/** The mean price, in ticks, of buying (or selling, if negative) some units, and whether the book holds them. */
export function referenceWalk(book, bought) {
  const [prices, sizes] = bought > 0 ? [book.asks, book.askSizes] : [book.bids, book.bidSizes];
  let [left, value] = [abs(bought), 0];
  for (const [level, price] of prices.entries()) {
    const taken = Math.min(left, sizes[level]);
    [left, value] = [left - taken, value + taken * price];
  }
  return { price: (value + left * prices.at(-1)) / abs(bought), holds: left === 0 };
}

/** What follows a row at one horizon. The fee is in ticks. */
export function referenceLabels(books, row, horizon, sigma, fee, size = 1) {
  const [now, later] = [books[row], books[row + horizon]];
  if (!later) return { labels: new Array(5).fill(Number.NaN), bin: -1 };
  const unit = sigma * sqrt(horizon);
  const move = later.mid - now.mid;
  const results = [1, -1].map(
    (side) =>
      side * (referenceWalk(later, -side * size).price - referenceWalk(now, side * size).price) - 2 * fee,
  );
  return {
    labels: [
      move === 0 ? Number.NaN : Number(move > 0),
      ...results.map((result) => Number(result > 0)),
      ...results.map((result) => asinh(result / unit)),
    ],
    bin: 5 + Math.sign(move) * Math.min(Math.round(abs((2 * move) / unit)), 5),
  };
}

/** The last valid book when an order sent at a row arrives, and whether it is still in force. */
export function referenceFill(books, row, latency) {
  const arrival = books[row].time + latency;
  let fill = row;
  while (books[fill + 1]?.time <= arrival) fill++;
  return { row: fill, book: books[fill], open: arrival < books[fill].until };
}
