// Runs the peer: the PyTorch scripts in peer/, which do the same work for comparison.
import { spawn, spawnSync } from 'node:child_process';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';

const SCRIPT = fileURLToPath(new URL('peer/main.py', import.meta.url));

/** An installed PyTorch. */
export interface Peer {
  readonly version: string;
  readonly cuda: boolean;
  readonly workloads: string[];
}

/** The microseconds of each PyTorch variant of a workload, or the error that stopped it. */
export type PeerResult = { readonly variants: Record<string, number> } | { readonly error: string };

/** Where and how the peer runs. */
export interface PeerOptions {
  readonly python: string;
  readonly device: 'cuda' | 'cpu';
  readonly threads: number;
  /** How many workloads compile at once. */
  readonly jobs: number;
}

/** The PyTorch that `python` has, if any. */
export function findPeer(python: string): Peer | undefined {
  const { status, stdout } = spawnSync(python, [SCRIPT], { encoding: 'utf8' });
  return status === 0 ? JSON.parse(stdout) : undefined;
}

// Resolves once the workload is compiled and checked, with the function that times it.
async function prepare(
  id: string,
  { python, device, threads }: PeerOptions,
): Promise<() => Promise<PeerResult>> {
  // Each process would otherwise start a compiler for every core.
  const env = { TORCHINDUCTOR_COMPILE_THREADS: id === 'trainer/step' ? '8' : '1', ...process.env };
  const child = spawn(python, [SCRIPT, device, `${threads}`, id], { env });
  const log = text(child.stderr);
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const { done: failed } = await lines.next();
  return async () => {
    if (!failed) child.stdin.end('\n');
    const { done, value } = await lines.next();
    const error = (await log).trim().slice(-2000);
    return done ? { error } : { variants: JSON.parse(value) };
  };
}

/** Times the peer on each workload, one at a time, with nothing else running. */
export async function timePeer(ids: string[], options: PeerOptions): Promise<Map<string, PeerResult>> {
  const results = new Map<string, PeerResult>();
  for (let first = 0; first < ids.length; first += options.jobs) {
    const group = ids.slice(first, first + options.jobs);
    const timers = await Promise.all(group.map((id) => prepare(id, options)));
    for (const [index, time] of timers.entries()) results.set(group[index], await time());
  }
  return results;
}
