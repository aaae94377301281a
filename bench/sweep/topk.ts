// Top-k, which reuses the checks of its package's own benchmarks.
import { prepareKWinners } from '../../packages/topk/bench/k-winners.ts';
import { prepareTopK } from '../../packages/topk/bench/topk.ts';
import { type Case, type Operation, operation } from './operation.ts';

/** The operations of @warpline/topk. */
export const operations: Record<string, Operation> = {
  topk: operation((draws) => {
    const layout = draws.layout(16, 2 ** 22, 1, 65_536);
    const k = draws.size(1, Math.min(layout.cols / 2, 2048));
    return { ...layout, k, output: draws.choice(['mask', 'indices', 'sorted indices']) };
  }, prepareTopK),
  kWinners: operation(
    (draws) => {
      const { rows, cols } = draws.layout(32, 4096, 32, 65_536);
      return { rows, units: cols, k: draws.size(cols / 32, cols / 4) };
    },
    (device, sizes) => prepareKWinners(device, { ...sizes, options: { trackDuty: false } }),
  ),
};

/** Common and very large shapes. */
export const fixed: Case[] = [];
