import { CaptureError, copy, fill, Random, sum } from '@warpline/cuda-core';
import { describeDevices, expectSame, seeded } from '@warpline/testing';
import { expect, test } from 'vitest';

describeDevices('races between the branches of a fork', (device) => {
  const tensors = (count) => Array.from({ length: count }, () => device.tensor('f32', [4]));
  const filling = (target) => () => fill(target, 1);
  const copying = (source, target) => () => copy(source, target);

  test('a write is refused beside a read or a write, in either order, and nothing runs', () => {
    const [shared, other] = tensors(2);
    expect(() => device.fork(filling(shared), filling(shared))).toThrow(CaptureError);
    expect(() => device.fork(filling(shared), () => {}, copying(shared, other))).toThrow(
      'fork: copy in branch 3 reads memory that fill in branch 1 writes',
    );
    expect(() => device.fork(copying(shared, other), filling(shared))).toThrow(
      'fork: fill in branch 2 writes memory that copy in branch 1 reads',
    );
    expectSame(shared.readSync(), [0, 0, 0, 0]);
  });

  test('shared reads, and writes in one branch or in successive forks, are allowed', () => {
    const [shared, a, b] = tensors(3);
    const graph = device.capture(() => {
      device.fork(() => [fill(shared, 2), fill(shared, 3)]);
      device.fork(copying(shared, a), copying(shared, b));
      device.fork(() => [device.fork(filling(a)), device.fork(() => {}, copying(a, shared))]);
    });
    graph.launch();
    expectSame([...shared.readSync(), ...b.readSync()], [1, 1, 1, 1, 3, 3, 3, 3]);
  });

  test('nested forks are checked against every fork around them, in a capture too', () => {
    const [shared, other] = tensors(2);
    const nested = () => device.fork(filling(other), () => device.fork(filling(shared)));
    expect(() => device.fork(nested, filling(shared))).toThrow(CaptureError);
    expect(() => device.capture(() => device.fork(filling(shared), nested))).toThrow(CaptureError);
    device.capture(() => {
      expect(() => device.fork(filling(shared), nested)).toThrow(CaptureError);
      nested();
    });
  });

  test('two branches cannot draw from one generator', () => {
    const random = new Random(device);
    const draws = tensors(2).map((target) => () => random.uniform(target));
    expect(() => device.fork(...draws)).toThrow(/Random.uniform in branch 2 writes/);
  });

  test('views are refused exactly when they share a byte', () => {
    const random = seeded(1);
    const [bytes, total] = [device.tensor('u8', [96]), device.tensor('i32', [])];
    function randomView() {
      const [pitch, start] = [1 + random.below(12), random.below(24)];
      const [rows, from] = [1 + random.below(6), random.below(pitch)];
      const width = random.below(Math.min(4, pitch - from + 1));
      const matrix = bytes.rows(start, start + rows * pitch).reshape([rows, pitch]);
      const offsetOf = (_, index) => start + from + Math.floor(index / width) * pitch + (index % width);
      return [matrix.columns(from, from + width), Array.from({ length: rows * width }, offsetOf)];
    }
    let races = 0;
    for (let trial = 0; trial < 1500; trial++) {
      const [[written, writes], [read, reads]] = [randomView(), randomView()];
      const record = () =>
        device.capture(() => device.fork(filling(written), () => sum(read, total))).dispose();
      if (writes.some((offset) => reads.includes(offset))) {
        races++;
        expect(record).toThrow(CaptureError);
      } else {
        record();
      }
    }
    expect(races).toBeGreaterThan(150);
  });
});
