import { CommanderError } from 'commander';
import { explainFailure } from '../errors.ts';
import { Progress } from '../report/terminal/progress.ts';
import { createProgram } from './program.ts';

/** Runs one command and gives its exit code. If `signal` stops it, the exit code is the one in the signal's reason. */
export async function run(args: readonly string[], signal: AbortSignal): Promise<number> {
  const progress = new Progress();
  try {
    await createProgram({ progress, signal }).parseAsync(args, { from: 'user' });
    return 0;
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
    if (signal.aborted && (error as Error).name === 'AbortError') {
      progress.say('Interrupted.');
      return signal.reason.exitCode;
    }
    const { message, exitCode } = explainFailure(error);
    progress.say(`warpline: ${process.env.WARPLINE_DEBUG ? (error as Error).stack : message}`);
    return exitCode;
  }
}
