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
  /** How many processes compile at once, and the most workloads that each takes. */
  readonly jobs: number;
  readonly perProcess: number;
}

/** The PyTorch that `python` has, if any. */
export function findPeer(python: string): Peer | undefined {
  const { status, stdout } = spawnSync(python, [SCRIPT], { encoding: 'utf8' });
  return status === 0 ? JSON.parse(stdout) : undefined;
}

// Resolves once the workloads are compiled and checked, with the function that times them.
async function prepare(
  ids: string[],
  { python, device, threads }: PeerOptions,
): Promise<() => Promise<PeerResult[]>> {
  // Each process would otherwise start a compiler for every core.
  const env = { TORCHINDUCTOR_COMPILE_THREADS: ids.includes('trainer/step') ? '8' : '1', ...process.env };
  const child = spawn(python, [SCRIPT, device, `${threads}`, ...ids], { env });
  const log = text(child.stderr);
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const { done: failed } = await lines.next();
  return async () => {
    if (!failed) child.stdin.end('\n');
    const { done, value } = await lines.next();
    const error = (await log).trim().slice(-2000);
    return done ? ids.map(() => ({ error })) : JSON.parse(value);
  };
}

/** Times the peer on each workload, one at a time, with nothing else on the device. */
export async function timePeer(ids: string[], options: PeerOptions): Promise<Map<string, PeerResult>> {
  const { jobs, perProcess } = options;
  const results = new Map<string, PeerResult>();
  for (let first = 0; first < ids.length; first += jobs * perProcess) {
    const round = ids.slice(first, first + jobs * perProcess);
    const shares = round.slice(0, jobs).map((_, job) => round.filter((_, index) => index % jobs === job));
    const timers = await Promise.all(shares.map((share) => prepare(share, options)));
    for (const [job, time] of timers.entries()) {
      for (const [index, result] of (await time()).entries()) results.set(shares[job][index], result);
    }
  }
  return results;
}
