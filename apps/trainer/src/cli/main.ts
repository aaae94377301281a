#!/usr/bin/env node
import { constants } from 'node:os';
import { errorCode, explainFailure } from '../errors.ts';
import { Progress } from '../report/terminal/progress.ts';
import { run } from './run.ts';

/** Package managers pass Ctrl-C on to a child that got it too: a repeat this soon is the same key press. */
const REPEAT_MS = 1000;

const interruption = new AbortController();
let interrupted: { readonly at: number; readonly exitCode: number } | undefined;

for (const name of ['SIGINT', 'SIGTERM'] as const) {
  process.on(name, () => {
    interrupted ??= { at: performance.now(), exitCode: 128 + constants.signals[name] };
    if (performance.now() - interrupted.at > REPEAT_MS) process.exit(interrupted.exitCode);
    interruption.abort(Object.assign(new DOMException('Interrupted', 'AbortError'), interrupted));
  });
}

// A reader that has seen enough, such as `head`, is no failure.
process.stdout.on('error', (error) => {
  if (errorCode(error) === 'EPIPE') process.exit();
  new Progress().say(`warpline: ${explainFailure(error).message}`);
  process.exit(1);
});

// Training goes on when its progress has nowhere to go.
process.stderr.on('error', () => undefined);

process.exitCode = await run(process.argv.slice(2), interruption.signal);
