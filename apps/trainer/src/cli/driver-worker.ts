// The thread that data-input.ts starts. What the driver sets up for a GPU stays for the whole process.
import { workerData } from 'node:worker_threads';
import { openDevice } from '@warpline/cuda-core';

openDevice(workerData).dispose();
