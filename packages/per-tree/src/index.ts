export type { TreeStorage } from './operations.ts';
export { type SampleOptions, SumTree, type SumTreeOptions } from './sum-tree.ts';
