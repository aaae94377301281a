import { formatList, InputError } from '../errors.ts';
import type { RowBatch, RowSource } from '../rows.ts';
import type { SeriesBuilder } from '../series/builder.ts';
import type { TradeMerger } from '../trades/trade-merger.ts';
import type { Pass } from './pass.ts';

/** Separates the sources of books from those that hold only trades. */
export function separateTrades(all: RowSource[]): { sources: RowSource[]; tradeSources: RowSource[] } {
  const tradeSources = all.filter((source) => source.tradeClock);
  if (tradeSources.length === all.length) {
    throw new InputError(
      'there are only trades here, and no order book. Pass the files of books too, and the trades are merged into them.',
      { file: formatList(all.map(({ name }) => name)) },
    );
  }
  return { sources: all.filter((source) => !source.tradeClock), tradeSources };
}

/** Adds a source's rows and their trades to a builder, and yields each batch once it is added. */
export async function* buildFrom(
  source: RowSource,
  pass: Pass,
  merger: TradeMerger,
  builder: SeriesBuilder,
): AsyncGenerator<RowBatch> {
  builder.startSource(source);
  merger.startSource(source);
  try {
    for await (const batch of pass.read(source)) {
      builder.addBatch(batch, await merger.merge(batch));
      yield batch;
    }
  } catch (error) {
    throw await pass.explain(error, source);
  }
}
