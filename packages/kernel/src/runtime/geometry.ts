// How a call's rows are dealt out to lanes and steps.
import type { Extent } from '../addon.ts';
import type { Schedule } from '../backends/ptx.ts';

export interface Geometry {
  /** The length of each leading axis, which every tensor with rows must begin with. */
  readonly leading: readonly number[];
  readonly extent: Extent;
  readonly schedule: Schedule;
  /**
   * From a tensor's strides along the leading axes: where lane 0 starts, and how far a lane and a step move
   * it.
   */
  walk(strides: readonly number[]): { offset: number; laneStride: number; stepStride: number };
}

// With fewer rows than this, a GPU has threads to spare, and each should take only one.
const MIN_ROWS_TO_UNROLL = 2 ** 19;

/**
 * Independent rows. Lane l takes rows l, l + lanes, and so on, so that neighbouring lanes touch neighbouring
 * memory.
 */
export function rowGeometry(rows: number, maxLanes = Infinity): Geometry {
  const lanes = Math.max(1, Math.min(rows, maxLanes));
  const steps = Math.ceil(rows / lanes);
  // Sums depend on which thread adds what, so a call with sums keeps one lane per thread.
  const withOneStep = maxLanes === Infinity && rows >= MIN_ROWS_TO_UNROLL ? 'manyLanes' : 'single';
  return {
    leading: [rows],
    extent: { lanes, steps, rows, firstRow: 0, rowsPerLane: 1, rowsPerStep: lanes },
    schedule: steps > 1 ? 'steps' : withOneStep,
    walk: ([stride]) => ({ offset: 0, laneStride: stride, stepStride: steps > 1 ? stride * lanes : 0 }),
  };
}

export type Axis = 'time' | 'rows';

const MIN_LONG_STEPS = 256;
const MAX_FEW_LANES = 16_384;

/** One lane for each sequence, and one step for each time. */
export function scanGeometry(
  axes: readonly Axis[],
  leading: readonly number[],
  isReversed: boolean,
): Geometry {
  const [time, rowAxis] = [axes.indexOf('time'), axes.indexOf('rows')];
  const [steps, lanes] = [leading[time], leading[rowAxis] ?? 1];
  const walk = (strides: readonly number[]): ReturnType<Geometry['walk']> => ({
    offset: isReversed ? Math.max(steps - 1, 0) * strides[time] : 0,
    laneStride: strides[rowAxis] ?? 0,
    stepStride: isReversed ? 0 - strides[time] : strides[time],
  });
  // Rows are numbered in the order that the tensors hold them.
  const { offset: firstRow, laneStride: rowsPerLane, stepStride: rowsPerStep } = walk([leading[1] ?? 1, 1]);
  return {
    leading,
    extent: { lanes, steps, rows: lanes * steps, firstRow, rowsPerLane, rowsPerStep },
    schedule: steps >= MIN_LONG_STEPS && lanes <= MAX_FEW_LANES ? 'longSteps' : 'steps',
    walk,
  };
}
