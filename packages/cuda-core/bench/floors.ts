// Lower bounds for the other benchmarks: a graph node that does almost nothing, and a plain copy.
import { copy, fill, Random } from '@warpline/cuda-core';
import { expectSame, type Workload } from '@warpline/testing/bench';

const COPIED_FLOATS = 2 ** 27;

export const workloads: Workload[] = [
  {
    id: 'floor/node',
    title: 'floor: a graph node that writes one value',
    prepare(device) {
      const target = device.tensor('f32', [1]);
      const run = (): void => fill(target, 7);
      const check = (): void => {
        run();
        expectSame(target.readSync(), [7]);
      };
      return { run, check };
    },
  },
  {
    id: 'floor/copy',
    title: 'floor: copy 512 MiB',
    prepare(device) {
      const [source, target] = [device.tensor('f32', [COPIED_FLOATS]), device.tensor('f32', [COPIED_FLOATS])];
      new Random(device, 1).uniform(source);
      const run = (): void => copy(source, target);
      const check = (): void => {
        run();
        for (const from of [0, COPIED_FLOATS / 3, COPIED_FLOATS - 65_536].map(Math.floor)) {
          expectSame(
            target.rows(from, from + 65_536).readSync(),
            source.rows(from, from + 65_536).readSync(),
          );
        }
      };
      return { run, check, bytes: 2 * source.byteLength };
    },
  },
];
