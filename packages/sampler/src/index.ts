export type { Batch, Layout, OwnedBatch, Selection } from './batch.ts';
export { DataSet, type DataSetOptions, type Position } from './data-set.ts';
export type { FieldLayout, Fields, Tables, TensorsOf } from './fields.ts';
export type { Range } from './ranges.ts';
export type { Scaling } from './scaling.ts';
export { type WindowOptions, WindowReader } from './window-reader.ts';
export { type Coverage, type SamplerOptions, WindowSampler } from './window-sampler.ts';
