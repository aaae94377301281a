export { type SampleOptions, SumTree, type SumTreeOptions, type TreeStorage } from './sum-tree.ts';
