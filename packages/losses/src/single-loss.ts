import { ArgumentError } from '@warpline/cuda-core';
import { type NativeTerm, runTerms } from './operations.ts';

const OUTPUTS = ['gradient', 'loss', 'raw', 'tdErrors'];

/** @internal Runs one loss on its own, under its own name in errors and faults. */
export function runSingleLoss<Options extends object>(
  call: string,
  options: Options,
  describe: (call: string, options: Options) => NativeTerm,
): void {
  const term = describe(call, options);
  if (!Object.entries(options).some(([key, value]) => OUTPUTS.includes(key) && value !== undefined)) {
    throw new ArgumentError(`${call}: there is no output. Pass a gradient, a loss, or both`);
  }
  runTerms(call, [{ ...term, sharesGradient: false }]);
}
