// Runs a kernel with the flaw that a compute-sanitizer tool looks for: run-faulty-kernel.js TOOL
import { loadAddon, openDevice } from '@warpline/cuda-core';

const faulty = loadAddon(import.meta.resolve('@warpline/testing')).operation('faulty');
const device = openDevice('cuda');
faulty({ flaw: process.argv[2], soundRuns: device.tensor('i32', [1]) });
await device.synchronize();
