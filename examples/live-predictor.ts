// A trained run forecasts one snapshot at a time, as it would on a live feed. Here the feed is a replay of files.
//
//   pnpm warpline train --out runs/first
//   pnpm tsx examples/live-predictor.ts runs/first [files…]
import { formatTime, type Input, LEVELS, survey, syntheticMarket } from '@warpline/order-book';
import { type Level, LivePredictor, type Prediction, type Row } from '@warpline/trainer';

/** Stands in for your own feed: it gives the snapshots of some files as rows. */
export async function* replay(inputs: readonly Input[]): AsyncGenerator<Row> {
  const data = await survey(inputs);
  for await (const chunk of data.chunks()) {
    const { book, referencePrice, tick } = data.series[chunk.series];
    const { symbol, venue } = data.books[book];
    for (let row = 0; row < chunk.count; row++) {
      const side = (prices: Int32Array, sizes: Float32Array): Level[] =>
        Array.from({ length: LEVELS }, (_, level) => {
          const at = row * LEVELS + level;
          return [referencePrice + tick * prices[at], sizes[at]];
        });
      const snapshot = {
        symbol,
        venue,
        time: chunk.time[row],
        bids: side(chunk.bidPrice, chunk.bidSize),
        asks: side(chunk.askPrice, chunk.askSize),
      };
      // A series starts afresh after a halt or a gap in the feed.
      if (chunk.offset + row === 0) yield { ...snapshot, event: 'clear' };
      yield { ...snapshot, trade: chunk.isTrade[row] ? chunk.tradeVolume[row] : undefined };
    }
  }
}

/** Follows a feed, and calls `send` with the lots to buy whenever a book's position should change. */
export async function follow(
  predictor: LivePredictor,
  feed: AsyncIterable<Row>,
  send: (row: Row, lots: number, prediction: Prediction) => void,
): Promise<void> {
  const held = new Map<string, number>();
  for await (const row of feed) {
    const prediction = predictor.predict(row);
    const book = `${row.symbol} ${row.venue}`;
    const lots = prediction.position - (held.get(book) ?? 0);
    if (lots !== 0) send(row, lots, prediction);
    held.set(book, prediction.position);
  }
}

if (process.argv[1] === import.meta.filename) {
  const [run = 'runs/first', ...files] = process.argv.slice(2);
  using predictor = await LivePredictor.load(run);
  const inputs = files.length > 0 ? files : [syntheticMarket({ kind: 'planted', seed: 2, rows: 2000 })];
  await follow(predictor, replay(inputs), ({ time, symbol }, lots, { probabilities }) => {
    const order = `${lots > 0 ? 'buy ' : 'sell'} ${Math.abs(lots).toFixed(2)} lots of ${symbol}`;
    const reason = probabilities?.map((p, at) => `${p.toFixed(3)} at ${predictor.horizons[at]}`).join(', ');
    console.log(
      `${formatTime(time)}  ${order}  ${reason ? `chance of a rise ${reason}` : 'the series has ended'}`,
    );
  });
}
