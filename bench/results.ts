import type { PeerResult } from './peer.ts';

/** One workload's figures. */
export interface Result {
  readonly id: string;
  readonly title: string;
  readonly microseconds: number;
  readonly target?: number;
  readonly bytes?: number;
  /** What its tensors held on the device. */
  readonly deviceBytes: number;
  readonly hardCaseOf?: string;
  readonly tenTimes?: string;
  readonly pytorch?: PeerResult;
}

const HARD_CASE_LIMIT = 3;

const figure = (value: number): string => Number(value.toPrecision(3)).toLocaleString('en-US');

function table(heading: string, columns: string[], rows: string[][]): string[] {
  if (rows.length === 0) return [];
  const line = (cells: string[]): string => `| ${cells.join(' | ')} |`;
  const rule = columns.map((_, index) => (index === 0 ? '---' : '--:'));
  return [`### ${heading}`, '', line(columns), `|${rule.join('|')}|`, ...rows.map(line), ''];
}

function peerCells({ pytorch, microseconds }: Result): string[] {
  if (!pytorch) return ['', ''];
  if ('error' in pytorch) return ['failed', ''];
  const best = Math.min(...Object.values(pytorch.variants));
  return [figure(best), `${(best / microseconds).toFixed(1)}×`];
}

/** The results as Markdown. Targets are for a GPU, so a CPU's tables leave them out. */
export function formatResults(results: readonly Result[], onGpu: boolean): string {
  const targetOf = ({ target, microseconds }: Result): string =>
    onGpu && target ? `${target}${microseconds > target ? ', missed' : ''}` : '';
  const bandwidthOf = ({ bytes, microseconds }: Result): string =>
    bytes ? figure(bytes / microseconds / 1000) : '';
  const pairs = (relation: 'hardCaseOf' | 'tenTimes'): [Result, Result][] =>
    results.flatMap((result) =>
      results.filter(({ id }) => id === result[relation]).map((usual): [Result, Result] => [result, usual]),
    );
  const fromJavaScript = results.filter(({ id }) => id.startsWith('javascript/'));
  const usualCases = results.filter(
    (result) => !(result.hardCaseOf || result.tenTimes || fromJavaScript.includes(result)),
  );

  return [
    ...table(
      'Workloads',
      ['Workload', 'µs', 'Target', 'PyTorch µs', 'Speed-up', 'GB/s'],
      usualCases.map((result) => [
        result.title,
        figure(result.microseconds),
        targetOf(result),
        ...peerCells(result),
        bandwidthOf(result),
      ]),
    ),
    ...table(
      'Hard inputs',
      ['Workload', 'µs', 'Over the usual case'],
      pairs('hardCaseOf').map(([hard, usual]) => {
        const ratio = hard.microseconds / usual.microseconds;
        const verdict = onGpu && ratio > HARD_CASE_LIMIT ? ', missed' : '';
        return [hard.title, figure(hard.microseconds), `${ratio.toFixed(2)}×${verdict}`];
      }),
    ),
    ...table(
      'Ten times the size',
      ['Workload', 'µs', 'Time', 'Memory'],
      pairs('tenTimes').map(([large, usual]) => [
        large.title,
        figure(large.microseconds),
        `${(large.microseconds / usual.microseconds).toFixed(1)}×`,
        `${(large.deviceBytes / usual.deviceBytes).toFixed(1)}×`,
      ]),
    ),
    ...table(
      'From JavaScript',
      ['On the wall clock', 'µs', 'Target'],
      fromJavaScript.map((result) => [result.title, figure(result.microseconds), targetOf(result)]),
    ),
  ].join('\n');
}
