// The whole compiler, from a function that has been read to a module that the addon can launch.
import { channel } from 'node:diagnostics_channel';
import { addBytecode, addPtx, type Bytecode, type Ptx } from '../addon.ts';
import { toBytecode } from '../backends/bytecode.ts';
import { type Layout, toPtx } from '../backends/ptx.ts';
import { prune } from '../ir/lower.ts';
import type { CapturedFunction } from '../reader/capture.ts';
import { assemble } from './assemble.ts';
import type { Signature } from './signature.ts';

export interface Target extends Layout {
  readonly backend: 'ptx' | 'bytecode';
}

/** Subscribers see the PTX of every program, even where there is no GPU. */
const ptxChannel = channel('warpline.kernel.ptx');

/** A program for one back end. */
export type Compiled = Ptx | Bytecode;

/** Returns the module's id. */
export const addModule = (compiled: Compiled): number =>
  'sm75' in compiled ? addPtx(compiled) : addBytecode(compiled);

export function compile(source: CapturedFunction, signature: Signature, target: Target): Compiled {
  const program = prune(assemble(source, signature));
  if (ptxChannel.hasSubscribers) ptxChannel.publish(toPtx(program, target));
  return target.backend === 'ptx' ? toPtx(program, target) : toBytecode(program);
}
