// Runs the recurrences behind `past` over many snapshots at once. One thread would take too long over them all, so they
// are cut into blocks. Each block is first summed up on its own, a short scan then carries the histories from block to
// block, and each block's results follow from the history at its start.
import { type Device, Resource, sizeOf, type Tensor } from '@warpline/cuda-core';
import { type Inputs, rowIndex, rowwise, scan, whole } from '@warpline/kernel';
import { cached } from '../kernel-cache.ts';
import { rangeAt } from '../stats/search.ts';
import { advance, HISTORY, nextState } from './past.ts';

/** The snapshots in a block. Blocks are counted from the start of a series, so that no bit depends on how it is read. */
export const BLOCK_ROWS = 32;

type Numbers = readonly number[];

/** Some recurrences that run together: the slots from `from` up to `to`. */
export interface Slots {
  readonly from: number;
  readonly to: number;
}

/** The results of the recurrences, as a kernel takes them. */
export interface Recalled {
  /** Each group of slots has a part, which is laid out by block, then by slot, then by snapshot. */
  readonly recalled: Numbers;
  /** The snapshots that each part has room for, and this one's index among them. Each series starts a new block. */
  readonly capacity: number;
  readonly place: number;
}

/** The result of one of some slots at a snapshot. */
export function resultOf({ recalled, capacity, place }: Recalled, { from, to }: Slots, slot: number): number {
  const start =
    from * capacity + Math.floor(place / BLOCK_ROWS) * BLOCK_ROWS * (to - from) + (place % BLOCK_ROWS);
  return recalled[start + (slot - from) * BLOCK_ROWS];
}

/** Consecutive snapshots, of one series or of several that are whole. */
export interface Piece {
  readonly rows: number;
  readonly blocks: number;
  /** The id of its last series. */
  readonly series: number;
  /** For each series: where its blocks end and start, where its rows do, and its snapshots before the piece. */
  readonly layout: Tensor<'i32'>;
}

/** One block of one recurrence. `keep` and `add` have `width` slots for each snapshot. */
interface Lane {
  readonly lane: number;
  readonly width: number;
  readonly keep: Numbers;
  readonly add: Numbers;
  readonly layout: readonly Numbers[];
}

/** Whether a lane's block starts a series, and what goes into its recurrence at each snapshot. */
function blockOf({ lane, width, keep, add, layout }: Lane): {
  isFirst: boolean;
  termsAt: (row: number) => [keep: number, add: number];
} {
  const block = Math.floor(lane / width);
  const [, firstBlock, end, firstRow, offset] = layout[rangeAt(layout, block)];
  const from = firstRow + (block - firstBlock) * BLOCK_ROWS;
  return {
    isFirst: block === firstBlock && offset === 0,
    termsAt(row) {
      // Past the series' last snapshot, the terms change nothing.
      const at = Math.min(from + row, end - 1) * width + (lane % width);
      const [kept, added] = [keep[at], add[at]];
      return from + row < end ? [kept, added] : [1, 0];
    },
  };
}

/** What a block does to a history of zeros, how often it replaces the state, and how much it keeps of it until the first time. */
const sumUp = rowwise((lane: Lane) => {
  const { isFirst, termsAt } = blockOf(lane);
  // Nothing of the history before a series is left after its first block.
  let [history, replaced, kept] = [new Array<number>(HISTORY).fill(0), isFirst ? HISTORY : 0, 1];
  for (let row = 0; row < BLOCK_ROWS; row++) {
    const [keep, add] = termsAt(row);
    history = advance(history, keep, add);
    replaced += Number(keep === 0);
    kept *= replaced > 0 ? 1 : keep;
  }
  return { summary: [replaced, kept, ...history] };
}, cached('sumUpBlocks'));

const carry = scan(({ history }: { history: number[] }, { summary }: { summary: number[] }) => {
  const [replaced, kept, ...own] = summary;
  const next = own.map((value, age) => {
    let state = age === replaced ? nextState(history[0], kept, value) : value;
    for (let older = 1; older <= age; older++) state = age - older === replaced ? history[older] : state;
    return state;
  });
  return { state: { history: next }, start: history };
}, cached('carry'));

const fillIn = rowwise((lane: Lane & { start: number[]; skips: Numbers }) => {
  const skip = lane.skips[lane.lane % lane.width];
  const { isFirst, termsAt } = blockOf(lane);
  let history = lane.start.map((value) => (isFirst ? 0 : value));
  const results = Array.from({ length: BLOCK_ROWS }, (_, row) => {
    history = advance(history, ...termsAt(row));
    return history[skip];
  });
  return { results };
}, cached('fillInBlocks'));

const SUMMARY = 2 + HISTORY;

/** The blocks that so many snapshots of one series take. */
export const blocksIn = (rows: number): number => Math.ceil(rows / BLOCK_ROWS);

/** The device memory that so many recurrences take, for so many series and pieces of so many rows. */
export function recurrenceBytes(slots: number, series: number, rows: number): number {
  const perBlock = 3 * BLOCK_ROWS + SUMMARY + HISTORY;
  return Float64Array.BYTES_PER_ELEMENT * slots * (HISTORY * series + perBlock * blocksIn(rows));
}

/** Every series' recurrences, and the results of one piece. */
export class Recurrences extends Resource {
  /** Give these to the kernels that call `resultOf`. */
  readonly results: Inputs<Omit<Recalled, 'place'>>;
  readonly #capacity: number;
  readonly #skips: Tensor<'i32'>;
  readonly #memory: Record<'histories' | 'keep' | 'add' | 'summary' | 'start' | 'recalled', Tensor<'f64'>>;

  /** `skips` says for each slot which element of its history is its result. */
  constructor(device: Device, skips: Numbers, series: number, maxRows: number) {
    super();
    const blocks = blocksIn(maxRows);
    const perSlot = (count: number): Tensor<'f64'> => this.own(device.tensor('f64', [skips.length * count]));
    this.#capacity = blocks * BLOCK_ROWS;
    this.#skips = this.own(device.from(Int32Array.from(skips)));
    this.#memory = {
      histories: perSlot(series * HISTORY),
      keep: perSlot(this.#capacity),
      add: perSlot(this.#capacity),
      summary: perSlot(blocks * SUMMARY),
      start: perSlot(blocks * HISTORY),
      recalled: perSlot(this.#capacity),
    };
    this.results = { recalled: whole(this.#memory.recalled), capacity: this.#capacity };
  }

  /**
   * Enqueues some slots' recurrences over a piece, which must end with a whole block unless its series ends.
   * `fill` enqueues the kernel that gives each row's terms.
   */
  run(
    { series, rows, blocks, layout }: Piece,
    { from, to }: Slots,
    fill: (terms: Record<'keep' | 'add', Tensor<'f64'>>) => void,
  ): void {
    const { histories, recalled, ...scratch } = this.#memory;
    const width = to - from;
    const part = (all: Tensor<'f64'>, start: number, ...shape: number[]): Tensor<'f64'> =>
      all.rows(start, start + sizeOf(shape)).reshape(shape);
    const [keep, add] = [scratch.keep, scratch.add].map((all) => all.rows(0, rows * width));
    fill({ keep: keep.reshape([rows, width]), add: add.reshape([rows, width]) });

    const lanes = {
      lane: rowIndex,
      width,
      keep: whole(keep),
      add: whole(add),
      layout: whole(layout),
    } as const;
    const summary = part(scratch.summary, 0, blocks, width, SUMMARY);
    const start = part(scratch.start, 0, blocks, width, HISTORY);
    const history = part(histories, (series * this.#skips.size + from) * HISTORY, width, HISTORY);
    sumUp(lanes, { summary: summary.reshape([blocks * width, SUMMARY]) });
    carry({ summary }, { start }, { state: { history } });
    fillIn(
      { ...lanes, start: start.reshape([blocks * width, HISTORY]), skips: whole(this.#skips.rows(from, to)) },
      { results: part(recalled, from * this.#capacity, blocks * width, BLOCK_ROWS) },
    );
  }
}
