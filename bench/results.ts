import type { PeerResult } from './peer.ts';

/** One workload's figures. */
export interface Result {
  readonly id: string;
  readonly title: string;
  readonly microseconds: number;
  readonly bytes?: number;
  /** The device memory that its tensors used. */
  readonly deviceBytes: number;
  readonly hardCaseOf?: string;
  readonly tenTimes?: string;
  readonly pytorch?: PeerResult;
}

export const figure = (value: number): string => Number(value.toPrecision(3)).toLocaleString('en-US');

export function table(heading: string, columns: string[], rows: string[][]): string[] {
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

/** The results as Markdown tables. */
export function formatResults(results: readonly Result[]): string {
  const bandwidthOf = ({ bytes, microseconds }: Result): string =>
    bytes ? figure(bytes / microseconds / 1000) : '';
  const pairs = (relation: 'hardCaseOf' | 'tenTimes'): [Result, Result][] =>
    results.flatMap((result) =>
      results.filter(({ id }) => id === result[relation]).map((base): [Result, Result] => [result, base]),
    );
  const fromJavaScript = results.filter(({ id }) => id.startsWith('javascript/'));
  const baseCases = results.filter(
    (result) => !(result.hardCaseOf || result.tenTimes || fromJavaScript.includes(result)),
  );

  return [
    ...table(
      'Workloads',
      ['Workload', 'µs', 'PyTorch µs', 'Speed-up', 'GB/s'],
      baseCases.map((result) => [
        result.title,
        figure(result.microseconds),
        ...peerCells(result),
        bandwidthOf(result),
      ]),
    ),
    ...table(
      'Hard inputs',
      ['Workload', 'µs', 'Relative to the base case'],
      pairs('hardCaseOf').map(([hard, base]) => {
        const ratio = hard.microseconds / base.microseconds;
        return [hard.title, figure(hard.microseconds), `${ratio.toFixed(2)}×`];
      }),
    ),
    ...table(
      'Ten times the size',
      ['Workload', 'µs', 'Relative time', 'Relative memory'],
      pairs('tenTimes').map(([large, base]) => [
        large.title,
        figure(large.microseconds),
        `${(large.microseconds / base.microseconds).toFixed(1)}×`,
        `${(large.deviceBytes / base.deviceBytes).toFixed(1)}×`,
      ]),
    ),
    ...table(
      'From JavaScript',
      ['Operation', 'Wall-clock µs'],
      fromJavaScript.map((result) => [result.title, figure(result.microseconds)]),
    ),
  ].join('\n');
}
