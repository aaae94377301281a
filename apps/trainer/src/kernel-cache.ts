// Compiling the trainer's kernels takes about a second, so they are kept from one command to the next.
import { createHash } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { KernelOptions } from '@warpline/kernel';

/** A hash of all the trainer's code, which lies in and below this file's folder whether or not it is built. */
function hashOwnCode(): string {
  const root = fileURLToPath(new URL('.', import.meta.url));
  const hash = createHash('sha256');
  for (const name of readdirSync(root, { recursive: true, encoding: 'utf8' }).sort()) {
    if (/\.[jt]s$/.test(name)) hash.update(readFileSync(join(root, name)));
  }
  return hash.digest('hex').slice(0, 16);
}

const folder = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'warpline', hashOwnCode());

/** Makes the cache's folder and gives its path, unless it is there already or cannot be made. */
export function claimNewCache(): string | undefined {
  try {
    return mkdirSync(folder, { recursive: true, mode: 0o700 }) && folder;
  } catch {
    return undefined;
  }
}

/** The options of a kernel. `variant` must tell apart all kernels of this name that compute different things. */
export function cached(name: string, variant = ''): KernelOptions {
  return { name, anyLength: true, cache: { folder, key: variant } };
}
