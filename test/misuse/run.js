// Runs a package's scenarios, each a correct program, again and again with one mistake in one call. Every call
// must then work or throw one of Warpline's errors, and the device must stay usable.
//
//   node --expose-gc test/misuse/run.js <package folder> <device> [max trials] [seed] [pattern of their names]
//
// Each trial is named on stderr before it starts, so the last line tells which one crashed or hung.
import { createHash } from 'node:crypto';
import { mkdtempSync, rmSync, writeSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { types } from 'node:util';
import * as core from '@warpline/cuda-core';
import { mistakesFor, NotApplicable } from './mistakes.js';

const [folder, deviceId, maxTrials = Infinity, seed = 1, only = ''] = process.argv.slice(2);
const library = await import(`@warpline/${folder}`);
const scenarios = await import(`./scenarios/${folder}.js`);
const otherDevice = core.openDevice('cpu');
const errorClasses = Object.values({ ...core, ...library }).filter(
  (value) => value?.prototype instanceof Error,
);
const isNamed = (error) => errorClasses.some((Class) => error instanceof Class);
// The first trial that showed each problem.
const problems = new Map();
const reporter = (trial) => (problem) => problems.set(problem, problems.get(problem) ?? trial);

// Odd paths, such as 'text', are relative.
const scratch = mkdtempSync(join(tmpdir(), 'warpline-misuse-'));
process.chdir(scratch);
process.on('exit', () => rmSync(scratch, { recursive: true }));

// use(f, ...args) calls a function or a class; use(object, 'method', ...args) calls a method.
function toCall(target, args) {
  if (typeof target !== 'function') {
    const [method, ...rest] = args;
    const callee = target[method].bind(target);
    return {
      name: `${target.constructor.name}.${method}`,
      original: target[method],
      self: target,
      args: rest,
      run: (given) => callee(...given),
    };
  }
  const isClass = target.toString().startsWith('class');
  return {
    name: target.name,
    original: target,
    args,
    run: (given) => (isClass ? new target(...given) : target(...given)),
  };
}

// After a mistake the scenario's own code may fail too. Only what calls throw is checked.
async function runScenario(scenario, makeCall, report) {
  const device = core.openDevice(deviceId, { threads: 2 });
  const checked = new Set();
  const checkError = (name) => (error) => {
    const expected = isNamed(error) || error instanceof NotApplicable;
    if (!expected && !checked.has(error))
      report(`${name} threw ${error?.stack?.split('\n', 2).join(' ') ?? error}`);
    checked.add(error);
    throw error;
  };
  let index = 0;
  function use(target, ...args) {
    const call = toCall(target, args);
    try {
      const result = makeCall(call, index++, { device, otherDevice });
      return types.isPromise(result) ? result.catch(checkError(call.name)) : result;
    } catch (error) {
      return checkError(call.name)(error);
    }
  }
  const failure = await (async () => scenario({ use, device, core, library }))().then(
    () => undefined,
    (error) => error,
  );
  if (!device.disposed)
    await expectUsable(device).catch((error) => report(`the device is unusable: ${error}`));
  device.dispose();
  if (device.liveBytes !== 0) report(`${device.liveBytes} bytes outlived the device`);
  return failure;
}

async function expectUsable(device) {
  await device.synchronize().catch((error) => {
    if (!(error instanceof core.DeviceFault)) throw error;
  });
  const total = device.tensor('i32', []);
  core.sum(device.from(new Int32Array(600).fill(2)), total);
  if (total.readSync()[0] !== 1200) throw new Error('a sum came out wrong');
}

async function listTrials(title, scenario, used) {
  const trials = [];
  function note(call, index) {
    used.add(call.original);
    for (const { description, make } of mistakesFor(call)) {
      trials.push({ name: `${title}, call ${index}: ${call.name} ${description}`, scenario, index, make });
    }
    return call.run(call.args);
  }
  const failure = await runScenario(scenario, note, reporter(title));
  if (failure) throw failure;
  return trials;
}

function* publicCalls() {
  for (const [name, value] of Object.entries(library)) {
    if (typeof value !== 'function' || value.prototype instanceof Error) continue;
    if (!value.toString().startsWith('class')) yield [name, value];
    for (const [method, { value: callee }] of Object.entries(
      Object.getOwnPropertyDescriptors(value.prototype ?? {}),
    )) {
      if (typeof callee === 'function' && method !== 'constructor') yield [`${name}.${method}`, callee];
    }
  }
}

const { leftOut = [], ...programs } = scenarios;
const used = new Set();
const all = [];
for (const [title, scenario] of Object.entries(programs))
  all.push(...(await listTrials(title, scenario, used)));
const untried = [...publicCalls()].filter(([name, callee]) => !used.has(callee) && !leftOut.includes(name));

const trials = all
  .filter(({ name }) => new RegExp(only).test(name))
  .map((trial) => ({
    ...trial,
    rank: createHash('sha1').update(`${seed} ${trial.name}`).digest().readUInt32LE(),
  }))
  .sort((a, b) => a.rank - b.rank)
  .slice(0, Number(maxTrials));
let refused = 0;
for (const { name, scenario, index, make } of trials) {
  writeSync(2, `${name}\n`);
  const makeCall = (call, at, context) => (at === index ? make(call, context) : call.run(call.args));
  const failure = await runScenario(scenario, makeCall, reporter(name));
  if (isNamed(failure)) refused++;
  await setImmediate();
}
const summary = {
  possible: all.length,
  tried: trials.length,
  refused,
  untried: untried.map(([name]) => name),
  problems: [...problems].map(([problem, trial]) => `${trial}: ${problem}`),
};
console.log(JSON.stringify(summary, null, 1));
