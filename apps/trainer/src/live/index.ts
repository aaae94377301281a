// What the package exports.
export { InputError, type Level, type Row } from '@warpline/order-book';
export type { Horizon } from '../config/horizon.ts';
export { UsageError } from '../errors.ts';
export type { Book } from '../features/book.ts';
export type { Feature, Past } from '../features/past.ts';
export { type LiveOptions, LivePredictor, type Prediction } from './live-predictor.ts';
