// Keeps compiled programs in a folder, so that a later process need neither read nor compile their functions.
import { createHash, randomUUID } from 'node:crypto';
import { mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { deserialize, serialize } from 'node:v8';
import { OPCODES } from '../addon.ts';
import type { Compiled } from '../compiler/compile.ts';
import type { KernelCache } from '../types.ts';

const DIGEST_BYTES = 32;

const digestOf = (data: string | Buffer): Buffer => createHash('sha256').update(data).digest();

let compilerDigest: string | undefined;

/** This package is one file once it is built, so any change to the compiler changes every name. */
function nameOf(...parts: string[]): string {
  compilerDigest ??= digestOf(readFileSync(new URL(import.meta.url))).toString('hex') + [...OPCODES.keys()];
  return digestOf(JSON.stringify([compilerDigest, process.versions.v8, ...parts])).toString('hex');
}

/** A file that is missing, damaged or cannot be written only costs the time to compile. */
export function throughCache(
  { folder, key }: KernelCache,
  program: string,
  compile: () => Compiled,
): Compiled {
  const path = join(folder, nameOf(key, program));
  try {
    const stored = readFileSync(path);
    const body = stored.subarray(DIGEST_BYTES);
    if (digestOf(body).equals(stored.subarray(0, DIGEST_BYTES))) return deserialize(body);
  } catch {}
  const compiled = compile();
  try {
    const [body, temporary] = [serialize(compiled), `${path}.${randomUUID()}`];
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    writeFileSync(temporary, Buffer.concat([digestOf(body), body]));
    renameSync(temporary, path);
  } catch {}
  return compiled;
}
