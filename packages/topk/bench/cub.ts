// Times top-k beside NVIDIA's CUB: pnpm tsx packages/topk/bench/cub.ts [--cccl FOLDER | --program FILE]
// FOLDER holds the headers of CCCL 3.2 or later, if the toolkit's are older. FILE is bench/peer/topk.cu, built.
import { execFileSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { openDevice } from '@warpline/cuda-core';
import { measure } from '@warpline/testing/bench';
import { comparedWithCub, workload } from './topk.ts';

function buildPeer(cccl?: string): string {
  const program = 'runs/cub-topk';
  const includes = ['packages/cuda-core/include', ...(cccl ? [cccl] : [])].map((folder) => `-I${folder}`);
  const flags = ['-O3', '-std=c++20', '-arch=native', '--expt-relaxed-constexpr', ...includes];
  mkdirSync('runs', { recursive: true });
  execFileSync('nvcc', [...flags, 'bench/peer/topk.cu', '-o', program]);
  return program;
}

const { values: flags } = parseArgs({ options: { cccl: { type: 'string' }, program: { type: 'string' } } });
const sizes = comparedWithCub.flatMap(({ rows, cols, k }) => [rows, cols, k].map(String));
const peerLines = execFileSync(flags.program ?? buildPeer(flags.cccl), sizes, { encoding: 'utf8' }).split(
  '\n',
);

console.log('| Workload | µs | CUB µs | Speed-up | CUB algorithm |\n|---|--:|--:|--:|---|');
for (const [index, job] of comparedWithCub.entries()) {
  using device = openDevice('cuda');
  const ours = workload(`${index}`, job);
  const { microseconds } = await measure(device, ours);
  const [time, algorithm] = peerLines[index].split(' ');
  const figures = [microseconds, Number(time), Number(time) / microseconds].map((value) => value.toFixed(1));
  console.log(`| ${ours.title} | ${figures.join(' | ')}× | ${algorithm} |`);
}
