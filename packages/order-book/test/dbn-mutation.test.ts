import { readFileSync, writeFileSync } from 'node:fs';
import { InputError, inspect, survey } from '@warpline/order-book';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { fileOf } from './support/read.ts';
import { dbn, otherRecord, records } from './support/records.ts';

const edit = fc.record({
  kind: fc.constantFrom('overwrite', 'overwrite', 'insert', 'remove', 'cut'),
  // Lengths and counts lie near the start, so half of all edits land there.
  at: fc.oneof(fc.noBias(fc.nat(420)), fc.noBias(fc.nat(3000))),
  bytes: fc.oneof(
    fc.uint8Array({ minLength: 1, maxLength: 8 }),
    fc
      .constantFrom([0, 0, 0, 0], [255, 255, 255, 255], [255, 255, 255, 127], [0, 0, 0, 3])
      .map((list) => Uint8Array.from(list)),
  ),
});

function mutate(file: Buffer, { kind, at, bytes }: { kind: string; at: number; bytes: Uint8Array }) {
  const start = at % (file.length + 1);
  const added = kind === 'overwrite' || kind === 'insert' ? [bytes] : [];
  const resume = { insert: start, cut: file.length }[kind] ?? start + bytes.length;
  return Buffer.concat([file.subarray(0, start), ...added, file.subarray(resume)]);
}

/** The fingerprint, or nothing if the file is refused as it should be. Any other error fails the test. */
async function tryToRead(path: string) {
  try {
    await inspect([path]);
    const data = await survey([path]);
    let snapshots = 0;
    for await (const chunk of data.chunks()) snapshots += chunk.count;
    expect(snapshots).toBe(data.snapshots);
    return data.fingerprint;
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    expect(error.message).toContain(path);
    return undefined;
  }
}

test.each([1, 3])('mutants of a version %i file are read or refused, in little memory', async (version) => {
  const original = Buffer.concat([dbn(records(6), { version }), otherRecord(0x16, 176)]);
  const path = fileOf(original);
  const outcomes = { read: 0, refused: 0 };
  const peakBefore = process.resourceUsage().maxRSS;
  const property = fc.asyncProperty(fc.array(edit, { minLength: 1, maxLength: 3 }), async (edits) => {
    writeFileSync(path, edits.reduce(mutate, original));
    const before = process.memoryUsage().arrayBuffers;
    outcomes[(await tryToRead(path)) ? 'read' : 'refused']++;
    expect(process.memoryUsage().arrayBuffers - before).toBeLessThan(32 << 20);
  });
  await fc.assert(property, { seed: version, numRuns: 600 });
  expect(Math.min(outcomes.read, outcomes.refused)).toBeGreaterThan(50);
  expect(process.resourceUsage().maxRSS - peakBefore).toBeLessThan(400 << 10);
});

test('mutants of a zstd file with a checksum never give other data', async () => {
  const original = readFileSync(new URL('fixtures/planted-seed-7.dbn.zst', import.meta.url));
  const path = fileOf(original);
  const fingerprint = await tryToRead(path);
  expect(fingerprint).toBeDefined();
  const property = fc.asyncProperty(edit, async (change) => {
    writeFileSync(path, mutate(original, change));
    expect([fingerprint, undefined]).toContain(await tryToRead(path));
  });
  await fc.assert(property, { seed: 5, numRuns: 400 });
});

test('a cut anywhere but between records is refused', async () => {
  const whole = dbn(records(2));
  const path = fileOf(whole);
  const readable = [];
  for (let length = 0; length <= whole.length; length++) {
    writeFileSync(path, whole.subarray(0, length));
    if (await tryToRead(path)) readable.push(length);
  }
  expect(readable).toEqual([whole.length - 368, whole.length]);
});
