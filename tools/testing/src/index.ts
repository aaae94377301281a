export {
  describeDevices,
  describeRuns,
  hasGpu,
  hasRoom,
  isEmulated,
  type Run,
  type Variants,
} from './devices.ts';
export { FAULTY_ADDON } from './faulty.ts';
export { temporaryFolder } from './files.ts';
export {
  expectClose,
  expectDistribution,
  expectSame,
  seeded,
  type TestRandom,
  type Tolerance,
} from './numbers.ts';
