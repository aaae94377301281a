// Random walks in 400 dimensions. After n steps of one unit, a walker is about 20 √n from the start.
import { mean, openDevice, Random } from '@warpline/cuda-core';
import { rowLengths, wander } from './src/index.js';

const device = openDevice();
const random = new Random(device, 1);
const positions = device.tensor('f32', [256, 400]);
const position = positions.reshape([positions.size]); // the same memory, with a row for each coordinate
const distances = device.tensor('f32', [256]);
const meanDistance = device.tensor('f32', [1]);

const step = device.capture(() => {
  wander({ position, stepSize: 1 }, { position }, { random });
  rowLengths(positions, distances);
  mean(distances, meanDistance);
});
console.log(`One graph on ${device.id}: ${step.operations.join(', ')}`);

for (const steps of [1, 25, 100]) {
  step.launch(steps - step.launches);
  const [distance] = await meanDistance.read();
  console.log(`step ${steps}: mean distance ${distance.toFixed(1)}`);
}
