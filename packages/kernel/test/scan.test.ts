import { Random } from '@warpline/cuda-core';
import { rowIndex, rowwise, scan, timeIndex } from '@warpline/kernel';
import { describeDevices, describeRuns, expectClose, expectSame, seeded } from '@warpline/testing';
import { expect, test } from 'vitest';
import { assembleEveryProgram } from './support/assembler.ts';
import { read, tensorOf } from './support/run.ts';

assembleEveryProgram();

const [STEPS, LANES] = [13, 300];

function discounted({ later, count }, { reward, time, lane }) {
  const total = reward + 0.9 * later;
  return { state: { later: total, count: count + 1 }, out: [total, count, time, lane] };
}

describeRuns('scan', (device, run) => {
  const layouts = [['time', 'rows'], ['rows', 'time'], ['time']].flatMap((axes) =>
    [false, true].map((reverse) => ({ axes, reverse })),
  );

  test.each(layouts)('runs along $axes, with reverse $reverse', ({ axes, reverse }) => {
    const lanes = axes.length === 1 ? 1 : LANES;
    const leading = axes.map((axis) => (axis === 'time' ? STEPS : lanes));
    const rewards = seeded(1).floats(STEPS * lanes);
    const [reward, out] = [device.from(rewards, leading), device.tensor('f32', [...leading, 4])];
    const count = device.tensor('i32', axes.length === 1 ? [] : [lanes]);
    run(
      () =>
        scan(discounted, { axes, reverse })(
          { reward, time: timeIndex, lane: rowIndex },
          { out },
          { state: { later: 1, count } },
        ),
      2,
    );

    const expected = [];
    for (let lane = 0; lane < lanes; lane++) {
      let state = { later: 1, count: STEPS };
      for (let step = 0; step < STEPS; step++) {
        const time = reverse ? STEPS - 1 - step : step;
        const row = axes[0] === 'time' ? time * lanes + lane : lane * STEPS + time;
        ({ state, out: expected[row] } = discounted(state, { reward: rewards[row], time, lane }));
      }
    }
    expectClose(out.readSync(), expected.flat());
    expect(read(count)).toEqual(Array(lanes).fill(2 * STEPS));
  });
});

describeDevices('scan', (device) => {
  test('gives the same bits in one call as in several, on a view, with f64 arrays as its state', () => {
    const RATES = Array.from({ length: 40 }, (_, index) => 1 / (index + 2));
    const average = scan(({ means }, { x }) => {
      const next = means.map((mean, index) => mean + RATES[index] * (x - mean));
      return { state: { means: next }, y: next[0] - next[39] };
    });
    const x = device.from(seeded(1).floats(300 * 5), [300, 5]).columns(1, 4);
    const inParts = (cuts) => {
      const [y, means] = [device.tensor('f64', [300, 3]), device.tensor('f64', [3, 40])];
      for (const [index, to] of cuts.entries())
        average(
          { x: x.rows(cuts[index - 1] ?? 0, to) },
          { y: y.rows(cuts[index - 1] ?? 0, to) },
          { state: { means } },
        );
      return [...read(y), ...read(means)];
    };
    expect(inParts([300])[0]).toBe(read(x)[0] / 2 - read(x)[0] * RATES[39]);
    expectSame(inParts([1, 1, 38, 300]), inParts([300]));
  });

  test('adds up a long sequence in place', () => {
    const x = tensorOf(device, Array(1001).fill(1), 'f64');
    const add = scan(({ sum }, row) => ({ state: { sum: sum + row.x }, x: sum + row.x }), {
      axes: ['time'],
      reverse: true,
    });
    add({ x }, { x }, { state: { sum: 0 } });
    expectSame(
      x.readSync(),
      Array.from({ length: 1001 }, (_, time) => 1001 - time),
    );
  });

  test('skips a step that faults, and goes on', () => {
    const [i, total] = [tensorOf(device, [0, 5, 1], 'i32'), tensorOf(device, [-1, -1, -1])];
    const add = scan(({ sum }, row) => ({ state: { sum: sum + [10, 20][row.i] }, total: sum }), {
      axes: ['time'],
    });
    add({ i }, { total }, { state: { sum: 1 } });
    expect(() => device.synchronizeSync()).toThrow(/scan: an index is out of range .* 1\)/);
    expect(read(total)).toEqual([1, -1, 11]);
  });

  test('draws for each row what rowwise draws', () => {
    const [ours, theirs] = [device.tensor('f32', [STEPS, LANES]), device.tensor('f32', [STEPS * LANES])];
    scan((state, _, random) => ({ state, y: random.uniform() }), { reverse: true })(
      {},
      { y: ours },
      { state: {}, random: new Random(device, 1) },
    );
    rowwise((_, random) => ({ y: random.uniform() }))({}, { y: theirs }, { random: new Random(device, 1) });
    expectSame(ours.readSync(), theirs.readSync());
  });

  test('refuses a state that does not fit', () => {
    const x = device.tensor('f32', [2, 3]);
    const keep = scan((state) => ({ state: { sum: state.sum } }));
    expect(() => keep({ x }, {}, { state: { sum: device.tensor('f32', [2]) } })).toThrow(
      /state.sum must be of 3 rows/,
    );
    expect(() => keep({ x }, {}, { state: { sum: device.tensor('f32', [3, 257]) } })).toThrow(
      /at most 256 elements/,
    );
    expect(() => keep({ x }, {}, { state: { sun: 0 } })).toThrow(/has no state `sum`.*sun/);
    expect(() => keep({ x }, {}, { state: { sum: 0, more: 0 } })).toThrow(/state has no `more`/);
  });
});
