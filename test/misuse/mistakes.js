// The ways to get one call wrong.

import * as core from '@warpline/cuda-core';
import { isPlainObject, oddValuesFor } from './odd-values.js';

const MAX_ITEMS = 3;

function* walk(value, path = []) {
  if (path.length > 0) yield { path, value };
  if (!Array.isArray(value) && !isPlainObject(value)) return;
  const entries = Object.entries(value);
  for (const [key, item] of Array.isArray(value) && path.length > 0 ? entries.slice(0, MAX_ITEMS) : entries) {
    yield* walk(item, [...path, key]);
  }
}

function replaced(value, [key, ...rest], replace) {
  if (key === undefined) return replace(value);
  const copy = Array.isArray(value) ? [...value] : { ...value };
  copy[key] = replaced(value[key], rest, replace);
  return copy;
}

const tensorsIn = (args) =>
  [...walk(args)].map(({ value }) => value).filter((value) => value instanceof core.Tensor);

function disposeOf(call) {
  for (const resource of [call.self, ...tensorsIn(call.args)]) {
    if (!(resource instanceof core.Device)) resource?.dispose?.();
  }
}

function captured(call, device, whileCapturing = () => {}) {
  let result;
  const graph = device.capture(() => {
    result = call.run(call.args);
    Promise.resolve(result).catch(() => {});
    whileCapturing();
  });
  graph.launch(2);
  return result;
}

function after(prepare) {
  return (call, context) => {
    prepare(call, context);
    return call.run(call.args);
  };
}

function before(follow) {
  return (call, context) => {
    const result = call.run(call.args);
    Promise.resolve(result).catch(() => {});
    follow(call, context);
    return result;
  };
}

function keepBusy(device) {
  const spare = device.tensor('f32', [4096]);
  device.capture(() => core.fill(spare, 1)).launch(50);
}

const SITUATIONS = {
  'with no arguments': (call) => call.run([]),
  'twice at once': before((call) => Promise.resolve(call.run(call.args)).catch(() => {})),
  'after disposing of its object': after((call) => call.self?.dispose?.()),
  'after disposing of the device': after((_, { device }) => device.dispose()),
  'just before disposing of the device': before((_, { device }) => device.dispose()),
  'behind queued work, then disposing of its tensors': (call, context) => {
    keepBusy(context.device);
    return before(disposeOf)(call, context);
  },
  'in a capture': (call, { device }) => captured(call, device),
  'in a capture that disposes of its tensors': (call, { device }) =>
    captured(call, device, () => disposeOf(call)),
  'in a capture that collects garbage': (call, { device }) => captured(call, device, () => gc()),
  'in a capture that disposes of the device': (call, { device }) =>
    captured(call, device, () => device.dispose()),
};

/** Thrown when an odd value cannot be made, such as an overlap where there is no second tensor. */
export class NotApplicable extends Error {}

function withOddValue(path, make) {
  return (call, context) => {
    let args;
    try {
      args = replaced(call.args, path, (value) => make(value, { ...context, tensors: tensorsIn(call.args) }));
    } catch (cause) {
      throw new NotApplicable('', { cause });
    }
    return call.run(args);
  };
}

/** Every mistake for a call: a description, and a function that makes the call with that mistake. */
export function mistakesFor({ args }) {
  const odd = [...walk(args)].flatMap(({ path, value }) =>
    oddValuesFor(value).map(([name, make]) => [
      `with argument ${path.join('.')} = ${name}`,
      withOddValue(path, make),
    ]),
  );
  return [...Object.entries(SITUATIONS), ...odd].map(([description, make]) => ({ description, make }));
}
