// What native/binding.cc and native/launch.h define.
import { loadAddon, type Tensor } from '@warpline/cuda-core';
import type { FaultCause } from './ir/ir.ts';

/** The interpreter's form of a program. */
export interface Bytecode {
  readonly setup: Int32Array;
  readonly prologue: Int32Array;
  readonly body: Int32Array;
  readonly epilogue: Int32Array;
  readonly tables: Float64Array;
  readonly registerBytes: number;
  readonly localBytes: number;
  readonly depth: number;
}

/** The GPU's form of a program. */
export interface Ptx {
  /** For cards before sm_90. */
  readonly sm75: string;
  /** For sm_90 and later, where launches overlap. */
  readonly sm90: string;
  readonly lanesPerThread: number;
  /** Whether its blocks must have `BLOCK_LANES` threads, or may be smaller. */
  readonly needsWholeBlocks: boolean;
  /** Whether neighbouring lanes touch memory that is far apart. */
  readonly isScattered: boolean;
}

/** The memory behind one of a program's buffers: a tensor, or else scratch memory. Distances are in bytes. */
export interface Binding {
  readonly input?: Tensor;
  readonly output?: Tensor;
  readonly offset: number;
  readonly memberStride: number;
  readonly laneStride: number;
  readonly stepStride: number;
}

/** A sum over all rows, which a program leaves in scratch memory as `count` arrays of `size` sums per member. */
export interface Total {
  readonly target: Tensor;
  readonly offset: number;
  readonly members: number;
  readonly count: number;
  readonly size: number;
  readonly scale: number;
}

/** At each step, a lane's row is `firstRow + lane * rowsPerLane + step * rowsPerStep`. */
export interface Extent {
  readonly lanes: number;
  readonly steps: number;
  readonly rows: number;
  readonly firstRow: number;
  readonly rowsPerLane: number;
  readonly rowsPerStep: number;
}

/** One launch of a compiled program. */
export interface Launch {
  readonly module: number;
  readonly members: number;
  readonly extent: Extent;
  readonly bindings: readonly Binding[];
  readonly numbers: readonly number[];
  readonly finish: {
    readonly totals: readonly Total[];
    readonly isDouble: boolean;
    readonly counter?: Tensor<'u64'>;
  };
}

const addon = loadAddon(import.meta.url);
const nativeFunction = <Signature>(name: string): Signature => addon.operation<never>(name) as Signature;

export const addBytecode = nativeFunction<(bytecode: Bytecode) => number>('addBytecode');
export const addPtx = nativeFunction<(ptx: Ptx) => number>('addPtx');
export const addressOf = nativeFunction<(tensor: Tensor) => number>('addressOf');
const launcherNamed = nativeFunction<(name: string) => unknown>('launcherNamed');
const callLauncher = nativeFunction<(launcher: unknown, launch: Launch) => void>('callLauncher');

/** The operation that runs a program, under the name that its faults and `graph.operations` will show. */
export function operationNamed(name: string): (launch: Launch) => void {
  const launcher = launcherNamed(name);
  return (launch) => callLauncher(launcher, launch);
}

export const OPCODES: ReadonlyMap<string, number> = new Map(
  nativeFunction<() => string[]>('listOpcodes')().map((name, opcode) => [name, opcode]),
);
export const BLOCK_LANES: number = addon.constant('blockLanes');
export const MAX_TOTALS: number = addon.constant('maxTotals');
export const SCRATCH_BYTES: number = addon.constant('scratchBytes');
export const FAULT_KEY = {
  groupShift: addon.constant('faultGroupShift'),
  elementShift: addon.constant('faultElementShift'),
  noElement: addon.constant('faultNoElement'),
};
export const faultCode = (cause: FaultCause): number => addon.constant(cause);

/** Whether `cuda` is the emulator, which cannot run PTX and interprets bytecode instead. */
export const IS_EMULATED: boolean = process.env.WARPLINE_VARIANT === 'emulated';
