// For the authors of packages, who pass their own constants; `own` is protected.
export const leftOut = [
  'loadAddon',
  'refuse',
  'arrayClassOf',
  'bytesPerElement',
  'sizeOf',
  'toTypedArray',
  'describeValue',
  'writeFileAtomically',
  'Resource.own',
  ...['Array', 'Boolean', 'Choice', 'Device', 'Integer', 'Number', 'Options', 'Shape', 'Tensor'].map(
    (kind) => `expect${kind}`,
  ),
];

export async function devices({ use, core }) {
  use(core.diagnose);
  use(core.loadedAddons);
  const device = use(core.openDevice, 'cpu', { threads: 2, reverseForks: true, portable: false });
  use(device, 'memory');
  await use(device, 'synchronize');
  use(device, 'synchronizeSync');
  use(device, 'dispose');
}

export async function tensors({ use, device }) {
  const tensor = use(device, 'tensor', 'f32', [4, 6]);
  const view = use(use(use(tensor, 'reshape', [2, 2, 6]), 'rows', 1, 2), 'columns', 2, 4);
  const words = use(view, 'reinterpret', 'u32');
  use(words, 'write', [1, 2, 3, 4]);
  use(view, 'write', new Float32Array(4));
  await use(words, 'read', new Uint32Array(4));
  use(view, 'readSync', new Float32Array(4));
  use(tensor, 'toString');
  use(tensor, 'dispose');
  use(device, 'from', new Int32Array(6), [2, 3]);
  const pinned = use(device, 'pinned', 'bf16', [2]);
  use(pinned, 'write', [0.5, 1]);
  use(pinned, 'dispose');
}

export function arithmetic({ use, device, core }) {
  const [a, b, c] = [0, 1, 2].map(() => device.tensor('f32', [5, 8]));
  const one = device.tensor('f32', [1]);
  use(core.fill, a, 2);
  use(core.fill, b, one);
  use(core.copy, a, b);
  use(core.cast, a, device.tensor('u8', [5, 8]));
  use(core.maximum, a, b, c);
  for (const reduce of [core.sum, core.mean, core.max]) use(reduce, c, one);
  const [lows, means] = [0, 1].map(() => device.tensor('f32', [8]));
  use(core.min, c, lows, { axis: 0 });
  use(core.variance, c, lows, { axis: 0, correction: 0, mean: means });
  use(a, 'select', 0, 2);
}

export function randomNumbers({ use, device, core }) {
  const random = use(core.Random, device, 1, 'test');
  use(random, 'bits', device.tensor('u32', [3, 5]), 1);
  use(random, 'uniform', device.tensor('f32', [3, 5]), { low: -1, high: 1 });
  use(random, 'normal', device.tensor('f32', [3, 5]), { mean: 0, deviation: 2 });
  use(random, 'integers', device.tensor('i32', [3, 5]), { low: 1, high: 7 });
  use(random, 'permutation', device.tensor('i32', [3, 5]));
  use(random, 'shuffle', device.tensor('f32', [3, 5]), device.tensor('f32', [3, 5]), { axis: 1 });
  use(random, 'state');
  use(random, 'dispose');
}

export async function graphs({ use, device, core }) {
  const [a, b] = [device.tensor('f32', [4]), device.tensor('f32', [4])];
  use(
    device,
    'fork',
    () => core.fill(a, 1),
    () => core.fill(b, 2),
  );
  const graph = use(device, 'capture', () => core.copy(a, b));
  device.capture(() => use(graph, 'embed')).launch();
  const start = use(device, 'record');
  use(graph, 'launch', 3);
  use(graph, 'cancel');
  const end = device.record();
  await use(end, 'wait');
  use(end, 'microsecondsSince', start);
  use(end, 'dispose');
  use(graph, 'dispose');
}

export async function state({ use, device, core }) {
  const steps = use(core.zeroIfAbsent, device.tensor('i64', [2]));
  const whole = use(core.combineState, { random: new core.Random(device), steps });
  await use(core.hashState, whole);
  const snapshot = use(core.snapshotState, whole);
  for (const method of ['save', 'restore', 'state', 'settings']) use(snapshot, method);
  await use(core.saveState, 'state.safetensors', snapshot, { metadata: { note: 'text' } });
  await use(core.readStateHeader, 'state.safetensors');
  await use(core.readSafetensors, 'state.safetensors');
  use(core.nameFaultElements, 'scale', (element) => `row ${element}`);
  await use(core.loadState, 'state.safetensors', whole);
}
