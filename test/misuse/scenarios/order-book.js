import { writeFileSync } from 'node:fs';

const quotes = () =>
  [1n, 2n, 3n].map((second) => ({
    symbol: 'A',
    time: second * 10n ** 9n,
    bids: [[99, 1]],
    asks: [[100, 2]],
  }));

export async function synthetic({ use, library }) {
  // Only its start, since a market of 2^40 rows is no mistake.
  const market = use(library.syntheticMarket, { kind: 'planted', seed: 1, rows: 50 });
  await use(market.batches(), 'next');
}

export async function ownRows({ use, library }) {
  const source = use(library.fromRows, 'mine', quotes, { hasEveryEvent: true });
  const data = await use(library.survey, [source], {
    symbols: ['A'],
    from: '1970-01-01',
    to: '1970-01-02',
    pauseMinutes: 5,
    minSeriesSnapshots: 1,
    openingSnapshots: 2,
    keepAllBooks: true,
    onProgress() {},
    signal: new AbortController().signal,
  });
  use(library.formatTime, use(data, 'timeAt', 0.5));
  const { fingerprint, isChangedByFlags } = data;
  use(library.compareFingerprint, { fingerprint, isChangedByFlags }, fingerprint);
  use(library.printable, 'A\n');
  await use(use(data, 'chunks', { onProgress() {} }), 'next');
}

export function stream({ use, library }) {
  const snapshots = use(library.SnapshotStream, { pauseMinutes: 5, openingSnapshots: 2 });
  use(snapshots, 'add', quotes()[0]);
  use(snapshots, 'dropLatest');
}

export async function files({ use, library }) {
  await use(library.writeDbn, 'book.dbn', library.fromRows('mine', quotes));
  await use(library.openInputs, ['book.dbn'], { skip() {} });
  await use(library.inspect, ['book.dbn'], { symbols: ['A'] });
}

export async function ownTable({ use, library }) {
  writeFileSync('table.csv', 'seen,B1,bid_size,ask,ask_size,funding\n1719792000,9,1,10,1,0.5\n');
  const table = { symbol: 'A', timeUnit: 's', timeZone: 'UTC', columns: { time: 'seen', bidPrice: ['B1'] } };
  await use(library.survey, ['table.csv'], { table, extraColumns: ['funding'] });
  use(library.fromRows, 'mine', quotes, { extraColumns: ['funding'] });
  use(new library.RowBatch([], 4), 'withExtraColumns', 2);
}

export function random({ use, library }) {
  const generator = use(library.Xorshift128, 7);
  for (const method of ['bits', 'uniform', 'normal']) use(generator, method);
}
