#!/usr/bin/env node
import { constants } from 'node:os';
import { CommanderError } from 'commander';
import { errorCode, explainFailure } from '../errors.ts';
import { Progress } from '../report/terminal/progress.ts';
import { createProgram } from './program.ts';

/** Package managers pass Ctrl-C on to a child that got it too: a repeat this soon is the same key press. */
const REPEAT_MS = 1000;

const progress = new Progress();
const interruption = new AbortController();
let interrupted: { readonly at: number; readonly exitCode: number } | undefined;

for (const name of ['SIGINT', 'SIGTERM'] as const) {
  process.on(name, () => {
    interrupted ??= { at: performance.now(), exitCode: 128 + constants.signals[name] };
    if (performance.now() - interrupted.at > REPEAT_MS) process.exit(interrupted.exitCode);
    interruption.abort();
  });
}

// A reader that has seen enough, such as `head`, is no failure.
process.stdout.on('error', (error) => {
  if (errorCode(error) === 'EPIPE') process.exit();
  progress.say(`warpline: ${explainFailure(error).message}`);
  process.exit(1);
});

// Training goes on when its progress has nowhere to go.
process.stderr.on('error', () => undefined);

try {
  await createProgram({ progress, signal: interruption.signal }).parseAsync();
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : 2;
  } else if (interrupted !== undefined && (error as Error).name === 'AbortError') {
    progress.say('Interrupted.');
    process.exitCode = interrupted.exitCode;
  } else {
    const { message, exitCode } = explainFailure(error);
    progress.say(`warpline: ${process.env.WARPLINE_DEBUG ? (error as Error).stack : message}`);
    process.exitCode = exitCode;
  }
}
