import type { PeerResult } from '../peer.ts';
import { figure, table } from '../results.ts';
import type { Case } from './operation.ts';
import { describe } from './workloads.ts';

/** One workload's figures. */
export interface SweepResult extends Case {
  readonly microseconds: number;
  readonly pytorch?: PeerResult;
}

const peerTimeOf = ({ pytorch }: SweepResult): number | undefined =>
  pytorch && 'variants' in pytorch ? Math.min(...Object.values(pytorch.variants)) : undefined;

function summary(ratios: number[]): string[] {
  if (ratios.length === 0) return [];
  const mean = Math.exp(ratios.reduce((sum, ratio) => sum + Math.log(ratio), 0) / ratios.length);
  const slower = ratios.filter((ratio) => ratio < 0.95).length;
  return [
    `Over ${ratios.length} workloads, the geometric mean is ${mean.toFixed(2)}× PyTorch, and ${slower} are below 0.95×.`,
  ];
}

/** A Markdown table with the worst speed-ups first, and their summary. */
export function formatSweep(results: readonly SweepResult[]): string {
  const rows = results
    .map((result) => ({ result, peer: peerTimeOf(result) }))
    .map(({ result, peer }) => ({ result, peer, ratio: peer && peer / result.microseconds }))
    .sort((a, b) => (a.ratio ?? 0) - (b.ratio ?? 0));
  const cells = rows.map(({ result, peer, ratio }) => [
    describe(result),
    figure(result.microseconds),
    peer ? figure(peer) : '',
    ratio ? `${ratio.toFixed(2)}×` : '',
  ]);
  return [
    ...table('Sweep', ['Workload', 'µs', 'PyTorch µs', 'Speed-up'], cells),
    ...summary(rows.flatMap(({ ratio }) => ratio ?? [])),
  ].join('\n');
}
