import {
  existsSync,
  lstatSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import {
  ArgumentError,
  CaptureError,
  combineState,
  copy,
  type Device,
  DisposedError,
  DTYPES,
  fill,
  hashState,
  loadState,
  openDevice,
  Random,
  readStateHeader,
  saveState,
  snapshotState,
  type Tensor,
  zeroIfAbsent,
} from '@warpline/cuda-core';
import { describeDevices, describeRuns, isEmulated, seeded, temporaryFolder } from '@warpline/testing';
import { expect, test } from 'vitest';
import { runInSubprocess } from './subprocess.ts';

const newPath = () => join(temporaryFolder(), 'state.safetensors');
const holding = (tensors: Record<string, Tensor>) => ({ state: () => tensors });
const bytesOf = (tensor: Tensor) => Buffer.from(tensor.readSync().buffer);

// Random bits, so that the floats include NaNs with payloads.
function everyKind(device: Device, seed: number) {
  const random = seeded(seed);
  const tensors: Record<string, Tensor> = {
    ...Object.fromEntries(DTYPES.map((dtype) => [dtype, device.tensor(dtype, [3, 333])])),
    scalar: device.tensor('f64', []),
    empty: device.tensor('f32', [4, 0]),
    columns: device.tensor('i32', [5, 9]).columns(2, 6),
    pinned: device.pinned('u32', [3]),
    ['__proto__']: device.tensor('u8', [1]),
    'a "name" é': device.tensor('u8', [2]),
  };
  for (const tensor of Object.values(tensors)) {
    tensor.reinterpret('u8').write(Uint8Array.from(random.integers(tensor.byteLength, 256)));
  }
  return holding(tensors);
}

const contents = (stateful: ReturnType<typeof holding>) => Object.values(stateful.state()).map(bytesOf);

describeDevices('state files', (device) => {
  test('every dtype and view comes back bit for bit, also through the CPU', async () => {
    using cpu = openDevice('cpu');
    const [path, saved, between, loaded] = [
      newPath(),
      everyKind(device, 1),
      everyKind(cpu, 2),
      everyKind(device, 3),
    ];
    const sha256 = await saveState(path, saved, { metadata: { note: 'ünï\n"x"' } });
    const first = readFileSync(path);
    const header = await loadState(path, between);
    await saveState(path, between, { metadata: header.metadata });
    await loadState(path, loaded);
    expect(contents(loaded)).toEqual(contents(saved));
    expect(readFileSync(path).equals(first)).toBe(true);
    expect(await hashState(loaded)).toBe(sha256);
    expect(header).toMatchObject({
      sha256,
      metadata: { note: 'ünï\n"x"' },
      tensors: { bf16: { dtype: 'bf16', shape: [3, 333] } },
    });
    expect(await readStateHeader(path)).toEqual(header);
  });

  test('the file is plain safetensors, with each tensor aligned', async () => {
    const path = newPath();
    await saveState(
      path,
      holding({ a: device.from(Uint8Array.of(7)), b: device.from(Float32Array.of(1, 2), [1, 2]) }),
    );
    const file = readFileSync(path);
    const dataStart = 8 + Number(file.readBigUInt64LE());
    expect(dataStart % 8).toBe(0);
    expect(JSON.parse(file.toString('utf8', 8, dataStart))).toMatchObject({
      __metadata__: { 'warpline.format': '1' },
      b: { dtype: 'F32', shape: [1, 2], data_offsets: [0, 8] },
      a: { dtype: 'U8', shape: [1], data_offsets: [8, 9] },
    });
    expect(file.toString('hex', dataStart)).toBe('0000803f0000004007');
  });

  test('a stored file of version 1, rewritten by the Python library, loads', async () => {
    const tensors = { weights: device.tensor('f32', [2, 2]), steps: device.tensor('i64', []) };
    const path = new URL('fixtures/state-1.safetensors', import.meta.url);
    await loadState(path, { state: () => tensors, settings: () => ({ width: 2 }) });
    expect([...tensors.weights.readSync(), ...tensors.steps.readSync()]).toEqual([1, -2, 0.5, 4, 2n ** 60n]);
  });

  test('a marked tensor that a file lacks becomes zeros, in a snapshot too, and no other may be lacking', async () => {
    const path = join(temporaryFolder(), 'older.safetensors');
    const one = (value) => device.from(Float32Array.of(value));
    await saveState(path, combineState({ old: one(1) }));
    await expect(loadState(path, combineState({ added: one(2), old: one(3) }))).rejects.toThrow(/added/);
    const newer = combineState({ added: zeroIfAbsent(one(2)), old: one(3) });
    for (const stateful of [snapshotState(newer), newer]) {
      await loadState(path, stateful);
      expect(Object.values(stateful.state()).map((tensor) => tensor.readSync()[0])).toEqual([0, 1]);
    }
  });

  test('a graph goes on after a load as if it had never stopped', async () => {
    const [path, random, drawn] = [newPath(), new Random(device, 5), device.tensor('f32', [7])];
    const graph = device.capture(() => random.uniform(drawn));
    graph.launch(20);
    const saving = saveState(path, random);
    graph.launch(3);
    const expected = await drawn.read();
    await saving;
    await loadState(path, random);
    graph.launch(3);
    expect(await drawn.read()).toEqual(expected);
  });

  test('a large save shows one moment, though it is overwritten and disposed of at once', async () => {
    const path = newPath();
    const make = () => ({
      flat: device.tensor('u32', [5_000_001]),
      wide: device.tensor('u8', [2, 9_000_003]).columns(1),
      tall: device.tensor('u32', [2300, 1001]).columns(1),
    });
    const [saved, loaded] = [make(), make()];
    const pattern = Uint8Array.from({ length: 251 }, (_, index) => index);
    for (const tensor of Object.values(saved))
      tensor.reinterpret('u8').write(Buffer.alloc(tensor.byteLength, pattern));
    const saving = saveState(path, holding(saved));
    fill(saved.tall, 0);
    for (const tensor of Object.values(saved)) tensor.dispose();
    await saving;
    await loadState(path, holding(loaded));
    for (const tensor of Object.values(loaded)) {
      expect(bytesOf(tensor).equals(Buffer.alloc(tensor.byteLength, pattern))).toBe(true);
    }
  });

  test('afterRestore runs on the loaded values, and revisions rise', async () => {
    const [path, leaf, derived] = [newPath(), device.from(Float32Array.of(3)), device.tensor('f32', [1])];
    const stateful = combineState({
      part: { state: () => ({ leaf }), afterRestore: () => copy(leaf, derived) },
    });
    await saveState(path, stateful);
    fill(leaf, 9);
    const { revision } = leaf;
    await loadState(path, stateful);
    expect([...derived.readSync()]).toEqual([3]);
    expect(leaf.revision).toBeGreaterThan(revision);
  });

  test('of two saves to one path, the later stays', async () => {
    const path = newPath();
    const [, later] = await Promise.all([
      saveState(path, holding({ slow: device.tensor('u8', [30_000_000]) })),
      saveState(path, holding({})),
    ]);
    expect((await readStateHeader(path)).sha256).toBe(later);
  });

  test('a save keeps a link and the permissions of the file that it replaces', async () => {
    const [path, link] = [newPath(), newPath()];
    writeFileSync(path, '', { mode: 0o600 });
    symlinkSync(path, link);
    const sha256 = await saveState(link, everyKind(device, 1));
    expect(lstatSync(link).isSymbolicLink()).toBe(true);
    expect(statSync(path).mode & 0o777).toBe(0o600);
    expect((await readStateHeader(path)).sha256).toBe(sha256);
  });

  test('a save that runs out of room leaves the old file and nothing else', () => {
    const folder = temporaryFolder();
    const path = join(folder, 'old');
    writeFileSync(path, 'old');
    const message = runInSubprocess(
      device,
      (core, device, path) =>
        core.saveState(path, { state: () => ({ a: device.tensor('u8', [2 ** 25]) }) }).catch(String),
      { input: path, limits: 'ulimit -f 16384' },
    );
    expect(message).toBe(`StateFileError: Cannot save ${path}: File too large`);
    expect(readdirSync(folder)).toEqual(['old']);
    expect(readFileSync(path, 'utf8')).toBe('old');
  });

  test('an exit during a save leaves nothing', () => {
    const folder = temporaryFolder();
    runInSubprocess(
      device,
      (core, device, path) => {
        core.saveState(path, { state: () => ({ a: device.tensor('u8', [2 ** 25]) }) });
        process.exit();
      },
      { input: join(folder, 'new') },
    );
    expect(readdirSync(folder)).toEqual([]);
  });

  test.skipIf(isEmulated)('host memory does not grow with the state', () => {
    const grownBytes = runInSubprocess(
      device,
      async (core, device, path) => {
        const big = device.tensor('u8', [2 ** 29]);
        core.fill(big, 1);
        await device.synchronize();
        const before = process.resourceUsage().maxRSS;
        await core.saveState(path, { state: () => ({ big }) });
        await core.loadState(path, { state: () => ({ big }) });
        return (process.resourceUsage().maxRSS - before) * 1024;
      },
      { input: newPath() },
    );
    expect(grownBytes).toBeLessThan(2 ** 26);
  });

  test('wrong calls are refused, and write nothing', async () => {
    const [folder, tensor] = [temporaryFolder(), device.tensor('u8', [1])];
    const [path, stateful] = [join(folder, 'state'), holding({ tensor })];
    await expect(saveState(join(path, 'below'), stateful)).rejects.toThrow(
      /below: no such file or directory$/,
    );
    await expect(saveState(folder, stateful)).rejects.toThrow('not a regular file');
    await expect(saveState(path, stateful, { metadata: { step: 1 as never } })).rejects.toThrow(
      ArgumentError,
    );
    await expect(saveState(path, stateful, { metadata: { 'warpline.format': '2' } })).rejects.toThrow(
      'reserved',
    );
    await expect(saveState(path, stateful, { metadata: { long: 'x'.repeat(2 ** 24) } })).rejects.toThrow(
      '16 MiB',
    );
    await expect(saveState(path, holding({ __metadata__: tensor }))).rejects.toThrow(ArgumentError);
    let captured: Promise<string> | undefined;
    device.capture(() => {
      captured = saveState(path, stateful);
    });
    await expect(captured).rejects.toThrow(CaptureError);
    tensor.dispose();
    await expect(saveState(path, stateful)).rejects.toThrow(DisposedError);
    expect(existsSync(path)).toBe(false);
    expect(readdirSync(folder)).toEqual([]);
  });

  test('the hash sees names, dtypes, shapes and values, but not key order', async () => {
    const [a, b] = [device.from(Int32Array.of(1, 2)), device.from(Int32Array.of(1, 3))];
    const states = [
      { a },
      { b: a },
      { a: b },
      { a: a.reinterpret('u32') },
      { a: a.reshape([2, 1]) },
      { a, b },
    ];
    const hashes = await Promise.all(states.map((state) => hashState(holding(state as never))));
    expect(new Set(hashes).size).toBe(states.length);
    const hashing = hashState(holding({ b, a }));
    fill(a, 0);
    expect(await hashing).toBe(hashes[5]);
  });

  test('a large hash is read in parts, and never mixes two moments', async () => {
    const big = device.tensor('u8', [3, 25_000_000]);
    fill(big.columns(24_999_999), 1);
    for (const stateful of [holding({ big }), holding({ big: big.columns(1) })]) {
      expect(await hashState(stateful)).toBe(await saveState(newPath(), stateful));
    }
    const hashing = hashState(holding({ big }));
    fill(big.columns(0, 1), 2);
    await expect(hashing).rejects.toThrow('written while it was being hashed');
  });
});

test('parts whose names collide are refused', () => {
  using device = openDevice('cpu');
  const tensor = device.tensor('u8', [1]);
  const whole = combineState({ a: holding({ b: tensor }), 'a.b': tensor });
  expect(() => whole.state()).toThrow("two parts give the name 'a.b'");
});

describeRuns('snapshots', (device, run) => {
  test('restore goes back to the last save, bit for bit', async () => {
    const stateful = everyKind(device, 1);
    const [before, changed] = [contents(stateful), stateful.state().f32];
    using snapshot = snapshotState(stateful);
    for (const tensor of Object.values(stateful.state())) fill(tensor, 1);
    run(() => snapshot.restore());
    expect(contents(stateful)).toEqual(before);
    run(() => {
      fill(changed, 2);
      snapshot.save();
      fill(changed, 3);
      snapshot.restore();
    });
    expect(changed.readSync()[0]).toBe(2);
    expect(await hashState(snapshot)).toBe(await hashState(stateful));
    snapshot.dispose();
    expect(() => snapshot.restore()).toThrow(DisposedError);
  });
});
