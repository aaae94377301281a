import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import {
  fill,
  hashState,
  loadState,
  openDevice,
  readStateHeader,
  StateFileError,
  saveState,
} from '@warpline/cuda-core';
import { seeded, temporaryFolder } from '@warpline/testing';
import { expect, test } from 'vitest';

const device = openDevice('cpu');

async function savedModel() {
  const path = join(temporaryFolder(), 'model.safetensors');
  const tensors = {
    weights: device.from(new Float32Array(12).fill(1), [3, 4]),
    steps: device.from(Int32Array.of(7)),
  };
  const model = { state: () => tensors, settings: () => ({ alpha: 0.6, sizes: { b: 2, a: 1 } }) };
  await saveState(path, model, { metadata: { note: 'first' } });
  for (const tensor of Object.values(tensors)) fill(tensor, 0);
  return { path, model, tensors, file: readFileSync(path), untouched: await hashState(model) };
}

type Edit = (header: Record<string, Record<string, unknown>>) => unknown;

function withHeader(file: Buffer, edit: Edit) {
  const end = 8 + Number(file.readBigUInt64LE());
  const header = JSON.parse(file.toString('utf8', 8, end));
  edit(header);
  const json = Buffer.from(JSON.stringify(header));
  return Buffer.concat([
    Buffer.from(BigUint64Array.of(BigInt(json.length)).buffer),
    json,
    file.subarray(end),
  ]);
}

const edited = (edit: Edit) => (file: Buffer) => withHeader(file, edit);
const replaced = (from: string, to: string) => (file: Buffer) =>
  Buffer.from(file.toString('latin1').replace(from, to), 'latin1');

test.each<[string, (file: Buffer) => Buffer]>([
  ['it is empty', () => Buffer.alloc(0)],
  ['it is not a safetensors file', () => Buffer.from('time,price\n1,2\n')],
  ['If torch.save wrote it, convert it', () => Buffer.from('504b0304000008080000', 'hex')],
  ['If torch.save wrote it, convert it', () => Buffer.from('80028a0a6cfc9c46f920', 'hex')],
  ['it is cut short, within its header', (file) => file.subarray(0, 40)],
  ['it is cut short, by 3 bytes', (file) => file.subarray(0, -3)],
  ['it has 2 bytes after its last tensor', (file) => Buffer.concat([file, Buffer.alloc(2)])],
  ['the limit is 16 MiB', (file) => file.fill(0xff, 0, 8)],
  ['invalid JSON', replaced('"shape":', '"shape";')],
  ['not UTF-8', replaced('first', 'fi\xffst')],
  ['its checksum does not match', replaced('0.6', '0.7')],
  ['its checksum does not match', replaced('first', 'third')],
  ['the checksum of its tensors does not match', (file) => file.fill(1, file.length - 1)],
  [
    'has no Warpline format version. For weights from PyTorch, use loadPyTorchWeights',
    edited((header) => delete header.__metadata__),
  ],
  ["format version '2'", edited((header) => (header.__metadata__['warpline.format'] = '2'))],
  ["unknown dtype 'F8'", edited((header) => (header.steps.dtype = 'F8'))],
  ['do not fit its shape', edited((header) => (header.steps.shape = [2 ** 52, 2 ** 52]))],
  ['does not start where', edited((header) => (header.steps.data_offsets = [2, 6]))],
])('a damaged file changes nothing: %s', async (cause, damage) => {
  const { path, model, file, untouched } = await savedModel();
  writeFileSync(path, damage(file));
  const error = await loadState(path, model).catch((caught) => caught);
  expect(error).toBeInstanceOf(StateFileError);
  expect(error.message).toContain(`Cannot load ${path}: `);
  expect(error.message).toContain(cause);
  expect(await hashState(model)).toBe(untouched);
});

test('a file of something else changes nothing', async () => {
  const { path, model, tensors, untouched } = await savedModel();
  const { weights, steps } = tensors;
  const load = (changes: object) => expect(loadState(path, { ...model, ...changes })).rejects;
  await load({ settings: () => ({ ...model.settings(), alpha: 1 }) }).toThrow(
    "'alpha' is 0.6 in the file, but 1 here",
  );
  await load({ state: () => ({ weights }) }).toThrow("'steps' is i32[1] in the file, but absent here");
  await load({ state: () => ({ ...tensors, more: steps }) }).toThrow("'more' is absent in the file");
  await load({ state: () => ({ weights, steps: steps.reinterpret('u32') }) }).toThrow('but u32[1] here');
  await load({ state: () => ({ steps, weights: weights.reshape([4, 3]) }) }).toThrow('but f32[4, 3] here');
  expect(await hashState(model)).toBe(untouched);
  await loadState(path, { ...model, settings: () => ({ sizes: { a: 1, b: 2 }, alpha: 0.6 }) });
  expect([...steps.readSync()]).toEqual([7]);
});

test('a missing file, a folder and a pipe are named', async () => {
  const folder = temporaryFolder();
  execFileSync('mkfifo', [join(folder, 'pipe')]);
  await expect(readStateHeader(join(folder, 'absent'))).rejects.toThrow(/absent: no such file or directory$/);
  await expect(readStateHeader(folder)).rejects.toThrow('not a regular file');
  await expect(readStateHeader(join(folder, 'pipe'))).rejects.toThrow('not a regular file');
});

test('a mutated file is refused and changes nothing, or still holds what was saved', async () => {
  const { path, model, tensors, file, untouched } = await savedModel();
  const saved = await readStateHeader(path);
  const random = seeded(1);
  const pick = <Item>(items: Item[]) => items[random.below(items.length)];
  const anywhere = () => random.below(file.length);
  const oddValues = [
    null,
    -1,
    0.5,
    2 ** 53,
    1e308,
    '',
    '1',
    [],
    [-1],
    [0, 2 ** 40],
    [[[]]],
    {},
    true,
    undefined,
  ];
  const mutations = [
    (at: number) => Buffer.from(file).fill(file[at] ^ (1 << random.below(8)), at, at + 1),
    (at: number) => Buffer.from(file).fill(random.below(256), at, Math.min(file.length, at + 8)),
    (at: number) => Buffer.concat([file.subarray(0, at), file.subarray(anywhere())]),
    (at: number) => file.subarray(0, at),
    () =>
      withHeader(file, (header) => {
        const parent = pick([header, ...Object.values(header)]);
        parent[pick(Object.keys(parent))] = pick(oddValues);
      }),
  ];
  let refused = 0;
  for (let trial = 0; trial < 2000; trial++) {
    writeFileSync(path, pick(mutations)(anywhere()));
    const outcome = await loadState(path, model).catch((error) => error);
    if (outcome instanceof StateFileError) {
      refused++;
      expect(await hashState(model)).toBe(untouched);
    } else {
      expect(outcome).toEqual(saved);
      expect(await hashState(model)).toBe(saved.sha256);
      for (const tensor of Object.values(tensors)) fill(tensor, 0);
    }
  }
  expect(refused).toBeGreaterThan(1900);
});

test('deeply nested JSON is refused', async () => {
  const { path, model, file } = await savedModel();
  const nested = '['.repeat(200_000) + ']'.repeat(200_000);
  writeFileSync(
    path,
    withHeader(file, (header) => (header.__metadata__['warpline.settings'] = `{"a":${nested}}`)),
  );
  await expect(loadState(path, model)).rejects.toThrow(StateFileError);
});
