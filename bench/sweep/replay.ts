// Replay and windows, which reuse the checks of their packages' own benchmarks.
import { prepareStep } from '../../packages/per-tree/bench/tree.ts';
import {
  type FrameSizes,
  prepareFrameAdd,
  prepareFrameSample,
  prepareSequences,
} from '../../packages/replay-buffer/bench/episodes.ts';
import { prepareAdd, prepareSample, stepOn } from '../../packages/replay-buffer/bench/replay.ts';
import { setUp } from '../../packages/replay-buffer/bench/transitions.ts';
import { windows } from '../../packages/sampler/bench/windows.ts';
import { type Case, type Draws, type Operation, operation } from './operation.ts';

function drawReplay(draws: Draws): { capacity: number; width: number; batchSize: number } {
  const width = draws.size(3, 512);
  const capacity = draws.rows(width, 2 ** 14, 2 ** 21);
  return { capacity, width, batchSize: draws.size(32, Math.min(capacity, 32_768)) };
}

// Square frames of bytes. Four of those take the room of one f32 element.
function drawFrames(draws: Draws): FrameSizes {
  const width = draws.size(10, 128) ** 2;
  return { capacity: Math.max(16, draws.rows(width / 4, 2 ** 12, 2 ** 20)), width, stack: draws.size(2, 8) };
}

/** The operations of @warpline/per-tree, replay-buffer and sampler. */
export const operations: Record<string, Operation> = {
  treeStep: operation(
    (draws) => ({ capacity: draws.rows(1, 2 ** 12, 2 ** 24), batch: draws.size(32, 8192) }),
    prepareStep,
  ),
  prioritizedReplay: operation(
    (draws) => ({ ...drawReplay(draws), normalize: draws.choice(['batch-max', 'batch-mean', 'buffer-max']) }),
    (device, sizes) => stepOn(setUp(device, sizes)),
  ),
  uniformReplay: operation(drawReplay, prepareSample),
  shuffledReplay: operation(drawReplay, (device, sizes) =>
    prepareSample(device, { ...sizes, shuffled: true }),
  ),
  replayAdd: operation(drawReplay, (device, sizes) => prepareAdd(device, { ...sizes, isUniform: true })),
  prioritizedAdd: operation(drawReplay, (device, sizes) => prepareAdd(device, sizes, true)),
  frameReplay: operation((draws) => {
    const sizes = drawFrames(draws);
    return {
      ...sizes,
      batchSize: draws.rows(sizes.width * sizes.stack, 32, 1024),
      scaled: draws.choice([true, false]),
    };
  }, prepareFrameSample),
  frameAdd: operation((draws) => {
    const sizes = drawFrames(draws);
    const envs = draws.size(1, Math.min(256, sizes.capacity / 8));
    return { ...sizes, capacity: sizes.capacity - (sizes.capacity % envs), envs };
  }, prepareFrameAdd),
  sequenceReplay: operation((draws) => {
    const [width, length] = [draws.size(3, 512), draws.size(4, 128)];
    const capacity = Math.max(4 * length, draws.rows(width, 2 ** 14, 2 ** 21));
    return { capacity, width, length, batchSize: draws.rows(width * length, 16, 1024) };
  }, prepareSequences),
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
