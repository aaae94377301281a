import { readFileSync } from 'node:fs';
import { describeDevices, expectClose, expectSame } from '@warpline/testing';
import { expect, test } from 'vitest';
import { FORMAT_1_SETTINGS } from '../src/config/released.ts';
import { fitScaling } from '../src/dataset/fitting.ts';
import { loadSnapshots } from '../src/dataset/load.ts';
import { bytesPerSnapshot } from '../src/dataset/snapshots.ts';
import { findSpans } from '../src/dataset/spans.ts';
import { splitFold } from '../src/dataset/splits.ts';
import { UsageError } from '../src/errors.ts';
import { FeatureSet } from '../src/features/feature-set.ts';
import { builtInFeatures } from '../src/features/selection.ts';
import { passRows } from '../src/model/predictor.ts';
import { Agent } from '../src/train/agent.ts';
import { Fold } from '../src/train/fold.ts';
import { modelBytes, requireRoom } from '../src/train/memory.ts';
import { ForecasterValidator, PolicyValidator } from '../src/train/validators.ts';
import {
  loadRows,
  mirroredRows,
  OPENING,
  plainSeries,
  smallSettings,
  surveyRows,
  surveySynthetic,
  untidyRows,
} from './support/markets.ts';
import { referenceFeatures } from './support/reference.ts';
import { referenceEventFeatures } from './support/reference-events.ts';

const HOUR = 3_600_000_000_000n;
const ALL = builtInFeatures(smallSettings().features);
const features = { use: [...new Set(ALL.map(({ group }) => group))], precision: 'full' };
const config = smallSettings({ features, loss: { trending: 2, ranging: 0.5, volatile: 3 } });

/** The same survey, delivering its snapshots in chunks of a few rows. */
function inSmallChunks(found, rows) {
  async function* chunks() {
    for await (const chunk of found.chunks()) {
      for (let from = 0; from < chunk.count; from += rows) {
        const count = Math.min(rows, chunk.count - from);
        const cut = (values) => {
          const width = values.length / chunk.count;
          return ArrayBuffer.isView(values) ? values.slice(from * width, (from + count) * width) : values;
        };
        const parts = Object.entries(chunk).map(([name, values]) => [name, cut(values)]);
        yield { ...Object.fromEntries(parts), offset: chunk.offset + from, count };
      }
    }
  }
  return { ...found, chunks };
}

describeDevices('features', (device) => {
  test('match the float64 reference, in every series of every book', async () => {
    const rows = [
      ...untidyRows({ seed: 1, rows: 1500 }),
      ...untidyRows({ seed: 2, rows: 700, symbol: 'B', tick: 0.01 }),
      ...untidyRows({ seed: 3, rows: 300, start: OPENING + HOUR }),
    ].sort((a, b) => Number(a.time - b.time));
    using snapshots = await loadRows(device, rows, config);
    const series = await plainSeries(snapshots.survey);
    const expected = series.map(referenceFeatures);
    expect(expected).toHaveLength(3);

    const { sigmas, weights } = snapshots.columns;
    const [features] = snapshots.features;
    const events = series.map((books, index) => referenceEventFeatures(books, expected[index].sigma));
    for (const [column, { name }] of [...ALL.entries()].slice(64)) {
      const values = events.flatMap((own) => own[name]);
      expect(
        () => expectClose(features.columns(column, column + 1).readSync(), values, { absolute: 2e-6 }),
        name,
      ).not.toThrow();
    }
    expectClose(
      await features.columns(0, 64).read(),
      expected.flatMap((series) => series.rows.flat()),
      { absolute: 2e-6 },
    );
    expectClose(
      await sigmas.read(),
      expected.flatMap((series) => series.sigma),
    );
    const regimes = expected.flatMap((series) => series.regimes);
    expect(regimes.some(({ volatile }) => volatile > 0.1)).toBe(true);
    expectClose(
      await weights.read(),
      regimes.map(({ trending, ranging, volatile }) => 2 * trending + 0.5 * ranging + 3 * volatile),
    );
  });

  test.each([
    ['all of them', features],
    [
      'some whose mirror images are not chosen',
      { ...features, use: ['bidSize2', 'askMomentum1', 'flow1', 'askStep'] },
    ],
  ])('of the mirrored book are those of a file that holds it: %s', async (_, chosen) => {
    const settings = smallSettings({ features: chosen });
    const rows = untidyRows({ seed: 7, rows: 500 });
    using own = await loadRows(device, rows, settings);
    using flipped = await loadRows(device, mirroredRows(rows), settings);
    const [{ mirrors, columns }] = own.featureSet.blocks;
    expect(columns.length).toBe(chosen === features ? ALL.length : 7);
    const values = await own.features[0].read();
    const images = Array.from({ length: own.survey.snapshots }, (_, row) =>
      mirrors.map(({ source, sign }) => sign * values[row * columns.length + source]),
    );
    expectClose(await flipped.features[0].columns(0, mirrors.length).read(), images.flat(), {
      absolute: 2e-6,
    });
  });

  test('do not change when later rows do', async () => {
    const rows = untidyRows({ seed: 4, rows: 1200 });
    const kept = rows.slice(0, 600);
    const other = [...kept, ...untidyRows({ seed: 5, rows: 900, start: kept.at(-1).time })];
    using original = await loadRows(device, rows, config);
    using changed = await loadRows(device, other, config);
    const shared = kept.filter(({ asks }) => asks.length > 0).length;
    const read = ({ features }, from, to) => features[0].rows(from, to).read();
    expectSame(await read(changed, 0, shared), await read(original, 0, shared));
    expect(await read(changed, shared, shared + 1)).not.toEqual(await read(original, shared, shared + 1));
  });

  test('have the same bits however a series is cut into chunks', async () => {
    const found = await surveyRows(untidyRows({ seed: 6, rows: 500 }));
    using whole = await loadSnapshots(device, found, config);
    using cut = await loadSnapshots(device, inSmallChunks(found, 37), config);
    expectSame(await cut.features[0].read(), await whole.features[0].read());
  });

  test('stay finite on frozen, locked and lopsided books', async () => {
    const book = (row, bids, asks) => ({ symbol: 'A', time: OPENING + BigInt(row), bids, asks });
    const rows = Array.from({ length: 300 }, (_, row) =>
      row < 200
        ? book(
            row,
            [
              [5, 1e-30],
              [4, 3e38 * (row % 2)],
            ],
            [[5, 1e-30]],
          )
        : book(row, [[row * 1e6, 3e38]], [[row * 1e6 + 1, 1e-30]]),
    );
    using snapshots = await loadRows(device, rows, config);
    expect(snapshots.survey.snapshots).toBe(300);
    expect((await snapshots.features[0].read()).every((value) => Math.abs(value) < 65_504)).toBe(true);
  });

  test('are scaled by the training rows alone, and a constant one becomes 0', async () => {
    using snapshots = await loadSnapshots(device, await surveySynthetic({ rows: 3000 }), config);
    const spans = findSpans(snapshots, splitFold(snapshots.survey, config, 0).train);
    expect(spans).toMatchObject([{ from: 50, to: 1800 }]);
    const { shift, scale } = await fitScaling(snapshots, spans);

    const values = await snapshots.features[0].rows(50, 1800).read();
    const columns = Array.from(shift, (_, column) => [
      ...values.filter((_, at) => at % ALL.length === column),
    ]);
    const mean = (column) => column.reduce((total, value) => total + value) / column.length;
    const means = columns.map(mean);
    const deviations = columns.map((column, at) =>
      Math.sqrt(mean(column.map((value) => (value - means[at]) ** 2))),
    );
    expectClose(shift, means);
    expectClose(
      scale,
      deviations.map((deviation) => (deviation < 1e-9 ? 0 : 1 / deviation)),
    );
    expect(scale.filter((factor) => factor === 0).length).toBeGreaterThan(8);
  });

  test('take the device memory that was reckoned, 384 bytes per snapshot', async () => {
    const defaults = smallSettings({ horizons: [10, 30, 100] });
    await device.synchronize();
    const before = device.liveBytes;
    using snapshots = await loadSnapshots(device, await surveySynthetic({ rows: 4000 }), defaults);
    await device.synchronize();
    expect((device.liveBytes - before) / snapshots.survey.snapshots).toBeCloseTo(384, -0.5);
    expect(bytesPerSnapshot(snapshots.featureSet, 3)).toBe(384);
  });

  test('that cannot fit are refused', async () => {
    const found = { ...(await surveySynthetic({ rows: 100 })), snapshots: 1e11 };
    const featureSet = FeatureSet.of(config.features);
    expect(() => requireRoom(device, found, featureSet, config, 'train')).toThrow(UsageError);
    expect(() => requireRoom(device, found, featureSet, config, 'train')).toThrow(
      /need [\d.]+ GiB, and [\d.]+ GiB is free.\n.*--symbol, --from and --to/,
    );
    const huge = smallSettings({ replay: { capacity: 2 ** 30 }, forecaster: { width: 4096 } });
    expect(() => requireRoom(device, { ...found, snapshots: 100 }, featureSet, huge, 'train')).toThrow(
      /Lower one of replay.capacity/,
    );
  });

  test.each([
    { forecaster: { window: 512, batch: 256 } },
    { forecaster: { width: 1024, hidden: 2048 } },
    { policy: { hidden: 4096 }, replay: { batch: 4096 } },
    { replay: { capacity: 2 ** 20 } },
  ])('leave room for a trial with %j', async (overrides) => {
    const settings = smallSettings({ ...overrides, baseline: { steps: 1 } });
    using snapshots = await loadSnapshots(device, await surveySynthetic({ rows: 3000 }), settings);
    await device.synchronize();
    const before = device.liveBytes;
    using fold = await Fold.fit(snapshots, 0, settings);
    using agent = new Agent(snapshots, fold, settings, 1);
    const spans = Array(Math.ceil(passRows(device, settings.forecaster) / 1440)).fill(fold.spans[0]);
    const shareWith = async (Validator) => {
      using _validator = await Validator.open(snapshots, spans, agent.chosen, settings);
      await device.synchronize();
      return (device.liveBytes - before) / modelBytes(settings, 'train', device);
    };
    const share = await shareWith(ForecasterValidator);
    expect([share > 0.2, share < 1], `${share}`).toEqual([true, true]);
    expect(await shareWith(PolicyValidator)).toBeLessThan(1);
  });
});

test('settings choose groups and single features, in a fixed order', () => {
  const namesOf = (chosen) =>
    FeatureSet.of(smallSettings({ features: chosen }).features).names.map(({ name }) => name);
  expect(namesOf({ use: ['spread', 'flow'], without: ['flow2'] })).toEqual(['flow1', 'flow3', 'spread']);
  expect(namesOf(FORMAT_1_SETTINGS.features)).toEqual(ALL.slice(0, 64).map(({ name }) => name));
  expect(() => namesOf({ without: ['flows'] })).toThrow(/features.without: "flows" is no feature or group/);
  expect(() => namesOf({ use: [] })).toThrow(/No feature is left/);
});

test('the manual lists every built-in feature and group, and each name is used once', () => {
  const manual = readFileSync(new URL('../../../docs/trainer-features.md', import.meta.url), 'utf8');
  const words = [...ALL.map(({ name }) => name), ...features.use];
  expect(words.filter((word) => !manual.includes(`\`${word}\``))).toEqual([]);
  expect(new Set(words).size).toBe(words.length);
});
