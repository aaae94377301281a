import { join } from 'node:path';
import { DeviceFault, fill, loadState, openDevice, StateFileError, saveState } from '@warpline/cuda-core';
import { WindowSampler } from '@warpline/sampler';
import { describeRuns, expectDistribution, expectSame, seeded, temporaryFolder } from '@warpline/testing';
import { expect, test } from 'vitest';
import { numberedRows } from './reference.ts';

const indicator = (rows, holds) => Array.from({ length: rows }, (_, row) => Number(holds(row)));

function firstRows({ data }, batch) {
  const series = batch.series.readSync();
  return batch.anchors.readSync().map((anchor, index) => data.starts[series[index]] + anchor);
}

function histogram(rows, cells) {
  const counts = new Array(cells).fill(0);
  for (const row of rows) counts[row]++;
  return counts;
}

describeRuns('anchors', (device, run) => {
  function draw(sampler, size) {
    using batch = sampler.createBatch(size, {});
    run(() => sampler.sample(batch));
    return firstRows(sampler, batch);
  }
  const expectDrawn = (sampler, weights) =>
    expectDistribution(histogram(draw(sampler, 10_000), sampler.data.rows), weights);

  test('one series of 10, K 4, nextOffset 1, lookahead 2: anchors 0 to 3, evenly', () => {
    const sampler = new WindowSampler(numberedRows(device, [10]), { length: 4, lookahead: 2 });
    expectDrawn(sampler, [1, 1, 1, 1, 0, 0, 0, 0, 0, 0]);
  });

  test('samplers without a seed draw different windows', () => {
    const data = numberedRows(device, [100]);
    const [first, second] = [0, 1].map(() => draw(new WindowSampler(data, { length: 4 }), 32));
    expect(first).not.toEqual(second);
  });

  test('a series that is too short is never drawn, and is reported', async () => {
    const sampler = new WindowSampler(numberedRows(device, [3, 100]), { length: 8 });
    expectDrawn(
      sampler,
      indicator(103, (row) => row >= 3 && row < 95),
    );
    expect(await sampler.coverage()).toEqual({
      windows: 92,
      windowsPerSeries: [0, 92],
      tooShort: [0],
      rowsNeeded: 9,
    });
  });

  test('if all are too short, the error gives the length needed', () => {
    const data = numberedRows(device, [3, 10]);
    expect(() => new WindowSampler(data, { length: 8, lookahead: 2 })).toThrow(
      /needs 11 rows.*longest .* has 10/,
    );
  });

  test.each(['windows', 'series'])('all %s are equally likely, over many series and ranges', (weighting) => {
    const random = seeded(4);
    const lengths = Array.from(random.integers(40, 24));
    const cuts = lengths.map((length) => random.below(length + 1));
    const ranges = cuts.flatMap((cut, series) => [
      { series, from: cut },
      { series, to: cut },
    ]);
    const weights = lengths.flatMap((length, series) => {
      const valid = indicator(length, (row) => row + 4 <= (row < cuts[series] ? cuts[series] : length));
      const count = valid.reduce((sum, one) => sum + one, 0);
      return weighting === 'series' && count > 0 ? valid.map((one) => one / count) : valid;
    });
    expectDrawn(new WindowSampler(numberedRows(device, lengths), { length: 3, weighting, ranges }), weights);
  });

  test('successive batches are independent', () => {
    const sampler = new WindowSampler(numberedRows(device, [4, 4]), { length: 1 });
    const [first, second] = [draw(sampler, 4000), draw(sampler, 4000)];
    const pairs = first.map((row, index) => row * 8 + second[index]);
    expectDistribution(
      histogram(pairs, 64),
      indicator(64, (pair) => pair % 4 !== 3 && (pair >> 3) % 4 !== 3),
    );
  });

  test('a graph sees new ranges, and refused ones change nothing', async () => {
    const sampler = new WindowSampler(numberedRows(device, [10, 10]), {
      length: 2,
      ranges: [{ series: 0 }],
      maxRanges: 2,
    });
    const batch = sampler.createBatch(2000, {});
    using graph = device.capture(() => sampler.sample(batch));
    graph.launch();
    expectDistribution(
      histogram(firstRows(sampler, batch), 20),
      indicator(20, (row) => row < 8),
    );

    expect(
      sampler.setRanges([
        { from: 6, to: 15 },
        { series: 1, from: 7, to: 7 },
      ]).windowsPerSeries,
    ).toEqual([2, 3]);
    expect(() => sampler.setRanges([{ to: 5 }, { from: 4 }])).toThrow('overlap, at row 4 of series 0');
    expect(() => sampler.setRanges([{ to: 5 }, { from: 5 }])).toThrow('3 ranges, but maxRanges is 2');
    expect(() => sampler.setRanges([{ series: 1, to: 11 }])).toThrow('ranges[0].to must be');
    expect(() => sampler.setRanges([])).toThrow('needs 3 rows');
    graph.launch();
    expectDistribution(
      histogram(firstRows(sampler, batch), 20),
      indicator(20, (row) => [6, 7, 10, 11, 12].includes(row)),
    );
    expect((await sampler.coverage()).windows).toBe(5);
  });

  test('a draw depends on the seed, the call and its index, not on the back end or the batch', () => {
    const lengths = [70, 3, 900, 41];
    const sampler = new WindowSampler(numberedRows(device, lengths), {
      length: 5,
      seed: 9,
      layout: 'time-major',
    });
    const batch = sampler.createBatch(301, { window: ['row'] });
    run(() => sampler.sample(batch), 3);

    using other = openDevice('cpu', { threads: 1 });
    const drawnWith = (seed) => {
      const sameSeed = new WindowSampler(numberedRows(other, lengths), { length: 5, seed });
      const larger = sameSeed.createBatch(500, {});
      for (let call = 0; call < 3; call++) sameSeed.sample(larger);
      return firstRows(sameSeed, larger).subarray(0, 301);
    };
    expect(firstRows(sampler, batch)).toEqual(drawnWith(9));
    expect(firstRows(sampler, batch)).not.toEqual(drawnWith(10));
  });

  test('after a load, on either back end, the next batches are those of an unbroken run', async () => {
    const path = join(temporaryFolder(), 'sampler.safetensors');
    const sampler = new WindowSampler(numberedRows(device, [50, 80]), { length: 4, seed: 1 });
    draw(sampler, 8);
    const coverage = sampler.setRanges([{ from: 48, to: 100 }]);
    await saveState(path, sampler);
    const expected = draw(sampler, 64);

    using cpu = openDevice('cpu');
    for (const target of [device, cpu]) {
      const restored = new WindowSampler(numberedRows(target, [50, 80]), { length: 4, seed: 2 });
      await loadState(path, restored);
      const batch = restored.createBatch(64, {});
      restored.sample(batch);
      expectSame(firstRows(restored, batch), expected);
      expect(await restored.coverage()).toEqual(coverage);
    }
    await expect(loadState(path, new WindowSampler(sampler.data, { length: 5 }))).rejects.toThrow(/length/);
    const otherSeries = new WindowSampler(numberedRows(device, [80, 50]), { length: 4 });
    await expect(loadState(path, otherSeries)).rejects.toThrow(StateFileError);
  });

  test.each([-1, 2 ** 40])('state overwritten with %i is a fault, not a stray read', (value) => {
    const sampler = new WindowSampler(numberedRows(device, [20]), { length: 4 });
    const batch = sampler.createBatch(5, { window: ['row'] });
    for (const tensor of [sampler.state().buckets, sampler.state().bucketCount]) fill(tensor, value);
    run(() => sampler.sample(batch));
    expect(() => device.synchronizeSync()).toThrow(DeviceFault);
  });
});
