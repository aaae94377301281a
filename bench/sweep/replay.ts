// Replay and windows, which reuse the checks of their packages' own benchmarks.
import { expectSame } from '@warpline/testing/bench';
import { prepareStep } from '../../packages/per-tree/bench/tree.ts';
import { expectRows, stepOn } from '../../packages/replay-buffer/bench/replay.ts';
import { randomRows, setUp } from '../../packages/replay-buffer/bench/transitions.ts';
import { windows } from '../../packages/sampler/bench/windows.ts';
import { type Case, type Draws, type Operation, operation } from './operation.ts';
import { checked } from './tensors.ts';

function drawReplay(draws: Draws): { capacity: number; width: number; batchSize: number } {
  const width = draws.size(3, 512);
  const capacity = draws.rows(width, 2 ** 14, 2 ** 21);
  return { capacity, width, batchSize: draws.size(32, Math.min(capacity, 32_768)) };
}

/** The operations of @warpline/per-tree, replay-buffer and sampler. */
export const operations: Record<string, Operation> = {
  treeStep: operation(
    (draws) => ({ capacity: draws.rows(1, 2 ** 12, 2 ** 24), batch: draws.size(32, 8192) }),
    prepareStep,
  ),
  prioritizedReplay: operation(drawReplay, (device, sizes) => stepOn(setUp(device, sizes))),
  uniformReplay: operation(drawReplay, (device, sizes) => {
    const setup = setUp(device, { ...sizes, isUniform: true });
    return checked(
      () => setup.buffer.sample(setup.batch),
      () => expectRows(setup, setup.batch.indices.readSync()),
    );
  }),
  replayAdd: operation(drawReplay, (device, sizes) => {
    const { buffer, batch, random } = setUp(device, { ...sizes, isUniform: true });
    const rows = randomRows(random, batch.size, sizes.width);
    return checked(
      () => buffer.add(rows),
      () => {
        buffer.gather(batch, [...Array(batch.size).keys()]);
        expectSame(batch.fields.next.readSync(), rows.next.readSync());
      },
    );
  }),
  windows: operation(
    (draws) => {
      const [width, length] = [draws.size(4, 256), draws.size(4, 128)];
      const rows = Math.max(32 * length, draws.rows(width, 2 ** 16, 2 ** 22));
      return { rows, width, length, size: draws.rows(width * length, 32, 8192) };
    },
    (device, { rows, width, length, size }) =>
      windows({
        size,
        rows,
        cpuRows: rows,
        fields: { features: { dtype: 'f32', shape: [width] } },
        options: { length },
      })(device),
  ),
};

/** Common and very large shapes. */
export const fixed: Case[] = [
  { operation: 'uniformReplay', parameters: { capacity: 2 ** 20, width: 17, batchSize: 32_768 } },
];
