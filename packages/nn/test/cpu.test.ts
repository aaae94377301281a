import { execFileSync } from 'node:child_process';
import { expectSame } from '@warpline/testing';
import { describe, it } from 'vitest';
import { expectNear } from './support/networks.ts';

// The instruction set is chosen once in a process, so each run has its own.
const PROGRAM = `
  import { openDevice, Random } from '@warpline/cuda-core';
  import { causalFilter, dense, Network, residual, sequential } from '@warpline/nn';

  const [threads, width] = process.argv.slice(1).map(Number);
  const device = openDevice('cpu', { threads });
  const layers = sequential(dense(width, { activation: 'tanh' }), residual(causalFilter(6)), dense(width), dense(3));
  const net = new Network(device, layers, { inputs: 19 });
  const pass = net.bind(device.tensor('f32', [99, 23, 19]));
  const random = new Random(device);
  for (const tensor of [net.weights, pass.input, pass.outputGrad]) random.uniform(tensor, { low: -0.2, high: 0.2 });
  pass.forward();
  pass.backward();
  process.stdout.write(Buffer.concat([pass.output, net.gradients].map((t) => Buffer.from(t.readSync().buffer))));
`;

function resultWith(threads, width, bits) {
  const bytes = execFileSync(
    process.execPath,
    ['--input-type=module', '-e', PROGRAM, `${threads}`, `${width}`],
    {
      cwd: new URL('..', import.meta.url),
      env: { ...process.env, WARPLINE_VECTOR_BITS: `${bits}` },
    },
  );
  return new Float32Array(new Uint8Array(bytes).buffer);
}

describe.each([
  ['tile by tile', 77],
  ['layer by layer', 397],
])('the CPU, %s', (_, width) => {
  it('gives the same bits with any number of threads, and with AVX2 or AVX-512', () => {
    const usual = resultWith(1, width, 512);
    expectSame(resultWith(3, width, 512), usual);
    expectSame(resultWith(2, width, 256), usual);
  });

  it('comes close without fused multiply-add', () => {
    expectNear(resultWith(2, width, 128), resultWith(2, width, 512), 1e-5);
  });
});
