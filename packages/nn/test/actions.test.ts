import { DeviceFault, openDevice } from '@warpline/cuda-core';
import { argmax, EpsilonGreedy } from '@warpline/nn';
import { describeRuns, expectDistribution, expectSame, seeded } from '@warpline/testing';
import { expect, it } from 'vitest';

function preferring(device, rows) {
  const values = new Float32Array(rows * 3).map((_, index) => Number(index % 3 === 1));
  return [device.from(values, [rows, 3]), device.tensor('i32', [rows])];
}

const countsOf = (actions) => [0, 1, 2].map((action) => actions.filter((found) => found === action).length);

describeRuns('choosing actions', (device, run) => {
  it('takes the lower of equal values, ranks NaN last, and gives the gap', () => {
    const rows = [
      [-3, -1, -2],
      [2, 5, 5],
      [NaN, -Infinity, 1],
      [NaN, NaN, NaN],
      [9, 1, 4],
    ];
    const [actions, gaps] = [device.tensor('i32', [5]), device.tensor('f32', [5])];
    const values = device.from(new Float32Array(rows.flat()), [5, 3]);
    run(() => argmax(values, actions, { gaps }));
    expectSame(actions.readSync(), [1, 1, 2, 0, 0]);
    expectSame(gaps.readSync(), [1, 0, Infinity, NaN, 5]);
    run(() => argmax(values.columns(2), actions, { gaps }));
    expectSame([...actions.readSync(), ...gaps.readSync()], new Array(10).fill(0));
  });

  it.each([9, 40, 301])('ranks %i actions by the same rules, and explores as the CPU does', (cols) => {
    const random = seeded(cols);
    const rows = Array.from({ length: 70 }, (_, row) =>
      Array.from({ length: cols }, () => (random.below(4) === 0 ? NaN : random.below(1 + row * row))),
    );
    const ranked = rows.map((row) => row.filter((value) => value >= 0).sort((a, b) => b - a));
    const [actions, gaps] = [device.tensor('i32', [70]), device.tensor('f32', [70])];
    const values = device.from(new Float32Array(rows.flat()), [70, cols]);
    run(() => argmax(values, actions, { gaps }));
    expectSame(
      actions.readSync(),
      rows.map((row, index) => row.indexOf(ranked[index][0])),
    );
    expectSame(
      gaps.readSync(),
      ranked.map(([best, second]) => best - second),
    );

    using cpu = openDevice('cpu');
    const [found, expected] = [device, cpu].map((each) => {
      const [policy, chosen] = [new EpsilonGreedy(each, { epsilon: 0.5, seed: 4 }), each.tensor('i32', [70])];
      for (const _ of [1, 2]) policy.select(each.from(values.readSync(), [70, cols]), chosen);
      return chosen.readSync();
    });
    expectSame(found, expected);
  });

  it('explores evenly with chance epsilon, anew on each call, as the CPU does', () => {
    const [values, actions] = preferring(device, 6000);
    const policy = new EpsilonGreedy(device, { epsilon: 0.3, seed: 4 });
    run(() => policy.select(values, actions), 2);
    expectDistribution(countsOf(actions.readSync()), [0.1, 0.8, 0.1]);

    using cpu = openDevice('cpu');
    const [onCpu, inputs] = [new EpsilonGreedy(cpu, { epsilon: 0.3, seed: 4 }), preferring(cpu, 6000)];
    onCpu.select(...inputs);
    expect(inputs[1].readSync()).not.toEqual(actions.readSync());
    onCpu.select(...inputs);
    expectSame(inputs[1].readSync(), actions.readSync());
  });

  it('explores the valid actions only, evenly', () => {
    const patterns = [
      [0, 1, -Infinity],
      [-Infinity, NaN, -3e38],
      [Infinity, NaN, 2],
    ];
    const frequencies = [
      [1, 3, 0],
      [0, 0, 1],
      [3, 0, 1],
    ];
    const values = device.from(new Float32Array(new Array(1000).fill(patterns).flat(2)), [3000, 3]);
    const actions = device.tensor('i32', [3000]);
    const policy = new EpsilonGreedy(device, { epsilon: 0.5, seed: 1 });
    run(() => policy.select(values, actions));
    const chosen = actions.readSync();
    for (const [pattern, expected] of frequencies.entries()) {
      expectDistribution(countsOf(chosen.filter((_, row) => row % 3 === pattern)), expected);
    }
  });

  it('draws the actions that version 0.1.0 drew when none is masked', () => {
    const [values, actions] = preferring(device, 16);
    const policy = new EpsilonGreedy(device, { epsilon: 0.9, seed: 7 });
    run(() => policy.select(values, actions));
    expect(actions.readSync().join('')).toBe('2202110021010210');
  });

  it.each([0, 1])('faults on a row with no valid action, at epsilon %d', (epsilon) => {
    const policy = new EpsilonGreedy(device, { epsilon });
    const actions = device.tensor('i32', [2]);
    for (const invalid of [-Infinity, NaN]) {
      const values = device.from(Float32Array.of(-Infinity, 5, invalid, invalid), [2, 2]);
      run(() => policy.select(values, actions));
      expect(() => device.synchronizeSync()).toThrow(/EpsilonGreedy.select: .*element 1/);
      expectSame(actions.readSync(), [1, 0]);
    }
  });

  it('gives policies without a seed different draws', () => {
    const [first, second] = [0, 1].map(() => {
      const [values, actions] = preferring(device, 64);
      const policy = new EpsilonGreedy(device, { epsilon: 1 });
      run(() => policy.select(values, actions));
      return actions.readSync();
    });
    expect(first).not.toEqual(second);
  });

  it('follows a schedule', () => {
    const [values, actions] = preferring(device, 3000);
    const policy = new EpsilonGreedy(device, { epsilon: { from: 1, to: 0, steps: 2 } });
    for (const frequencies of [
      [1, 1, 1],
      [1, 4, 1],
      [0, 1, 0],
    ]) {
      run(() => policy.select(values, actions));
      expectDistribution(countsOf(actions.readSync()), frequencies);
    }
  });

  it('faults on an epsilon out of range, and refuses wrong shapes', () => {
    const [values, actions] = preferring(device, 4);
    const policy = new EpsilonGreedy(device, { epsilon: device.from(new Float32Array([1.5])) });
    run(() => policy.select(values, actions));
    expect(() => device.synchronizeSync()).toThrow(DeviceFault);
    expect(() => argmax(values, actions.rows(1))).toThrow(/actions must be of 4 elements/);
    expect(() => argmax(values.columns(3), actions)).toThrow(/values must be of shape/);
  });
});
