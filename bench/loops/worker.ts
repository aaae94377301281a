// worker.ts DEVICE JOB: Warpline's side of one job, which runs the example itself. See jobs.ts.
import { text } from 'node:stream/consumers';
import { type Device, type DeviceChoice, openDevice } from '@warpline/cuda-core';
import { type Loop, train } from '../../examples/training.ts';
import type { Job, Ready, Runs } from './jobs.ts';

const [choice, given] = process.argv.slice(2);
const { example, settings, parts, runs }: Job = JSON.parse(given);
const say = (message: Ready | Runs): void => console.log(JSON.stringify(message));

using first = openDevice(choice as DeviceChoice);
// Importing an example reads its row functions, which is part of compiling them.
const start = performance.now();
const create: (device: Device, settings: Job['settings']) => Loop = (
  await import(`../../examples/${example}.ts`)
)[example];
create(first, settings).graph.launch();
await first.synchronize();
say({ firstStepSeconds: (performance.now() - start) / 1000 });

if (await text(process.stdin)) {
  const results: Runs = { seconds: [], returns: [] };
  for (let run = 0; run < runs; run++) {
    using device = openDevice(choice as DeviceChoice);
    const loop = create(device, { ...settings, seed: settings.seed + run });
    await device.synchronize();
    const begun = performance.now();
    let last: number[] = [];
    for await (const { returns } of train(loop, { reports: parts })) last = returns;
    results.seconds.push((performance.now() - begun) / 1000);
    results.returns.push(...last.filter(Number.isFinite));
  }
  say(results);
}
