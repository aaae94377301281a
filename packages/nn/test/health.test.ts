import { countDead, countNonFinite } from '@warpline/nn';
import { describeRuns, expectSame, seeded } from '@warpline/testing';
import { expect, it } from 'vitest';

describeRuns('health checks', (device, run) => {
  it('find NaNs and infinities, in a view too', () => {
    const values = device.from(new Float32Array([NaN, 3e38, -Infinity, 0, Infinity, 1e-45]), [2, 3]);
    const [count, mask] = [device.tensor('f32', []), device.tensor('u8', [2, 3])];
    run(() => countNonFinite(values, { count, mask }));
    expectSame([...count.readSync(), ...mask.readSync()], [3, 1, 0, 1, 0, 1, 0]);
    run(() => countNonFinite(values.columns(1), { count }));
    expectSame(count.readSync(), [2]);
  });

  it('count over many blocks', () => {
    const values = device.from(new Float32Array(100_001).map((_, index) => 1 / (index % 100)));
    const count = device.tensor('u32', [1]);
    run(() => countNonFinite(values, { count }), 2);
    expectSame(count.readSync(), [1001]);
  });

  it.each([
    [1, 1],
    [256, 128],
    [1500, 33],
    [3, 1100],
  ])('find the dead units of %i rows by %i', (rows, units) => {
    const random = seeded(rows);
    const data = random.floats(rows * units, -0.009, 0.009);
    const dead = new Uint8Array(units).map(() => random.below(2));
    for (const [unit, isDead] of dead.entries()) {
      if (!isDead) data[random.below(rows) * units + unit] = [0.01, -5, NaN][unit % 3];
    }
    const values = device.from(data, [rows, units]);
    const [count, mask] = [device.tensor('i32', [1]), device.tensor('u8', [units])];
    run(() => countDead(values, { below: 0.01, count, mask }), 2);
    expectSame(mask.readSync(), dead);
    expectSame(count.readSync(), [dead.filter(Boolean).length]);
  });

  it('refuse a call with nothing to write, or a wrong mask', () => {
    const values = device.tensor('f32', [2, 3]);
    expect(() => countDead(values, {})).toThrow(/count, mask or both/);
    expect(() => countDead(values, { mask: device.tensor('u8', [2, 3]) })).toThrow(
      /mask must be of shape \[3\]/,
    );
  });
});
