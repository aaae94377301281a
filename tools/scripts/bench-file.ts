// Times the workloads of some benchmark files, without PyTorch: tsx tools/scripts/bench-file.ts FILE… [--only REGEX]
import { resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { type DeviceChoice, openDevice } from '@warpline/cuda-core';
import { measure, type Workload } from '@warpline/testing/bench';

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { only: { type: 'string', default: '' }, device: { type: 'string', default: 'auto' } },
});

for (const file of positionals) {
  const { workloads = [] }: { workloads?: Workload[] } = await import(resolve(file));
  for (const workload of workloads.filter(({ id }) => new RegExp(values.only).test(id))) {
    using device = openDevice(values.device as DeviceChoice);
    if (workload.gpuOnly && device.kind === 'cpu') continue;
    try {
      const { microseconds, bytes } = await measure(device, workload);
      const bandwidth = bytes ? `  ${Math.round(bytes / microseconds / 1000)} GB/s` : '';
      console.log(`${workload.id.padEnd(48)}${microseconds.toFixed(2).padStart(10)} µs${bandwidth}`);
    } catch (error) {
      console.log(`${workload.id} failed: ${error}`);
      process.exitCode = 1;
    }
  }
}
