import { WarplineError } from '@warpline/cuda-core';
import { describeLocation, type Location } from './reader/location.ts';

/** A function that cannot become a kernel. The message shows the line and says what to do instead. */
export class CompileError extends WarplineError {
  /** The name of the class. */
  override readonly name: string = 'CompileError';
}

/**
 * @internal The compiler's own form of a CompileError. It gathers locations as it passes up through calls.
 */
export class Diagnostic extends Error {
  /** Where the problem is, and then the calls that led there. */
  readonly locations: Location[] = [];

  /** Notes the first location that it passes in each function. */
  at(location: Location): this {
    if (this.locations.at(-1)?.source !== location.source) this.locations.push(location);
    return this;
  }
}

/** @internal Refuses a program. Each message names the problem, and then the remedy. */
export function reject(message: string): never {
  throw new Diagnostic(message);
}

const MAX_LOCATIONS_SHOWN = 3;

/** @internal Runs part of the compiler, and turns its diagnostics into CompileErrors. */
export function reportingAs<Result>(label: string, work: () => Result): Result {
  try {
    return work();
  } catch (error) {
    if (error instanceof RangeError && /call stack/.test(error.message)) {
      throw new CompileError(`${label}: the function is nested too deeply. Split it into smaller kernels`);
    }
    if (!(error instanceof Diagnostic)) throw error;
    const places = error.locations.slice(0, MAX_LOCATIONS_SHOWN).map(describeLocation);
    throw new CompileError([`${label}: ${error.message}`, ...places].join('\n'));
  }
}
