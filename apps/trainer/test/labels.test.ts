import { describeDevices, expectClose, expectSame } from '@warpline/testing';
import { expect, test } from 'vitest';
import { fitPositiveWeights } from '../src/dataset/fitting.ts';
import { findSpans, rowsIn, thinSpans } from '../src/dataset/spans.ts';
import { splitFold } from '../src/dataset/splits.ts';
import {
  loadRows,
  OPENING,
  plainSeries,
  smallSettings,
  surveySynthetic,
  untidyRows,
} from './support/markets.ts';
import { referenceFill, referenceLabels } from './support/reference.ts';
import { readBookRows } from './support/trainer.ts';

const config = smallSettings({ fee: 0.145, latency: 30 });
const LATENCY = 30_000_000n;
const FEES = [0.58, 14.5];
const rows = [
  ...untidyRows({ seed: 1, rows: 900 }),
  ...untidyRows({ seed: 2, rows: 800, symbol: 'B', tick: 0.01, start: OPENING + 1_000_000_000n }),
].sort((a, b) => Number(a.time - b.time));

describeDevices('labels and fills', (device) => {
  async function load(size = 1) {
    const snapshots = await loadRows(device, rows, { ...config, size });
    const sigmas = await snapshots.columns.sigmas.read();
    const series = await plainSeries(snapshots.survey);
    const everyRow = (measure) =>
      series.flatMap((books, index) => {
        const { start } = snapshots.survey.series[index];
        return books.flatMap((_, row) =>
          measure({ books, row, start, sigma: sigmas[start + row], fee: FEES[index] }),
        );
      });
    return { snapshots, series, everyRow };
  }

  test.each([1, 256])('labels at size %i match the reference, and end with their series', async (size) => {
    const { snapshots, everyRow } = await load(size);
    const labelsAt = ({ books, row, sigma, fee }) =>
      config.horizons.map((horizon) => referenceLabels(books, row, horizon, sigma, fee, size));
    expectClose(
      await snapshots.columns.labels.read(),
      everyRow((at) => [0, 1, 2, 3, 4].flatMap((group) => labelsAt(at).map(({ labels }) => labels[group]))),
    );
    expectSame(
      await snapshots.columns.bins.read(),
      everyRow((at) => labelsAt(at).map(({ bin }) => bin)),
    );
  });

  test('an order fills at the book in force after the latency, unless that book was dropped', async () => {
    const { snapshots, everyRow } = await load();
    const fills = everyRow(({ books, row, start }) => {
      const fill = referenceFill(books, row, LATENCY);
      return fill.open ? start + fill.row : ~(start + fill.row);
    });
    expect(fills.filter((fill) => fill < 0).length).toBeGreaterThan(10);
    expect(fills.filter((fill, row) => fill > row + 2).length).toBeGreaterThan(10);
    expectSame(await snapshots.columns.fills.read(), fills);

    const terms = everyRow(({ books, row, sigma, fee }) => {
      const next = Math.min(row + 5, books.length - 1);
      const [fill, later] = [row, next].map((sent) => referenceFill(books, sent, LATENCY));
      const unit = sigma * Math.sqrt(5);
      return [(later.book.mid - fill.book.mid) / unit, (books[row].spread + 2 * fee) / unit];
    });
    expectClose(await snapshots.columns.terms.columns(0, 2).read(), terms);
  });

  test('no move, order or base rate reaches across a cut', async () => {
    const { snapshots, series } = await load();
    const { train } = splitFold(snapshots.survey, config, 0);
    const spans = findSpans(snapshots, train);
    const inside = series.map((books) => books.filter(({ time }) => time < train.to).slice(50));
    expect(spans.map(({ from, to, ordersEnd }) => [to - from, ordersEnd - from])).toEqual(
      inside.map((books) => [
        books.length,
        books.filter(({ time }) => time + LATENCY < books.at(-1).time).length,
      ]),
    );

    for (const [book, { moves, fillMoves, times }] of (await readBookRows(snapshots, spans, 0)).entries()) {
      const books = inside[book];
      expect([...times]).toEqual(books.map(({ time }) => time));
      const fromFill = (row, horizon) => {
        if (row + horizon >= books.length) return Number.NaN;
        const [first, second] = [row, row + horizon].map((sent) =>
          referenceFill(series[book].slice(50), sent, LATENCY),
        );
        return first.open && second.row < books.length ? second.book.mid - first.book.mid : Number.NaN;
      };
      expectSame(
        fillMoves,
        books.flatMap((_, row) => config.horizons.map((horizon) => fromFill(row, horizon))),
      );
      expectSame(
        moves,
        books.flatMap(({ mid }, row) => config.horizons.map((h) => books[row + h]?.mid - mid)),
      );
    }

    const weights = inside.flatMap((books, index) =>
      [1, 2].flatMap((group) =>
        config.horizons.map((horizon) => {
          const labelled = books.slice(0, -20);
          const profits = labelled.filter(
            (_, row) => referenceLabels(books, row, horizon, 1, FEES[index]).labels[group],
          );
          return Math.min(10, (labelled.length - profits.length) / profits.length);
        }),
      ),
    );
    expect(weights.some((weight) => weight < 10)).toBe(true);
    expectClose(await fitPositiveWeights(snapshots, spans, 10), weights);
  });
});

test('folds walk forward through the last rows', async () => {
  const found = await surveySynthetic({ rows: 1000 });
  const [books] = await plainSeries(found);
  const rowsOf = ({ from, to }) => [from, to].map((cut) => books.filter(({ time }) => time < cut).length);
  const three = smallSettings({ folds: 3 });
  expect([0, 1, 2].map((fold) => Object.values(splitFold(found, three, fold)).flatMap(rowsOf))).toEqual([
    [0, 600, 600, 700, 700, 800],
    [0, 700, 700, 800, 800, 900],
    [0, 800, 800, 900, 900, 1000],
  ]);
});

test('long validation is thinned evenly', () => {
  const span = { series: 0, from: 0, to: 2_000_000, end: 2_000_000, ordersEnd: 2_000_000 };
  const pieces = thinSpans([span], 100_000);
  expect(rowsIn(pieces) / 100_000).toBeCloseTo(1, 1);
  expect(pieces.at(-1).to).toBeGreaterThan(1_900_000);
  expect(thinSpans([span], 2_000_000)).toEqual([span]);
});
