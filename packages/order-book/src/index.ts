export { ArgumentError, printable } from './arguments.ts';
export type { Calendar } from './calendar.ts';
export type { ChunkOptions, SnapshotChunk } from './chunks.ts';
export { InputError, type InputLocation } from './errors.ts';
export { compareFingerprint } from './fingerprint.ts';
export { writeDbn } from './formats/databento/dbn-writer.ts';
export {
  COLUMN_ROLES,
  type ColumnMapping,
  type ColumnRole,
  LEVEL_ROLES,
  type TableOptions,
} from './formats/own/options.ts';
export { fromRows, type Level, type Row, type RowOptions } from './from-rows.ts';
export type { ExtraColumnChoice } from './inputs/extra-columns.ts';
export { type OpenedInputs, type OpenOptions, openInputs } from './inputs/open.ts';
export type { PassOptions, Progress } from './inputs/pass.ts';
export type { SkipEntry, SkippedFile } from './inputs/walk.ts';
export {
  type InspectedBook,
  type InspectedFile,
  type InspectedTotal,
  type Inspection,
  inspect,
  type Overlap,
} from './inspect.ts';
export { LIMITS } from './limits.ts';
export { Xorshift128 } from './random.ts';
export { type Book, EVENT, type Input, LEVELS, ROW_FLAG, RowBatch, type RowSource } from './rows.ts';
export type { BookCounts } from './series/books.ts';
export type { SnapshotColumns } from './series/chunk-buffer.ts';
export type { DraftChunk, OnDraft } from './series/drafts.ts';
export { DROP_REASONS, type Dropped } from './series/dropped.ts';
export { LEFT_OUT_REASONS, type LeftOutReason } from './series/left-out.ts';
export type { SelectionOptions, SeriesOptions } from './series/selection.ts';
export type { SeriesEnd } from './series/snapshot-run.ts';
export {
  type SkipReason,
  SnapshotStream,
  type StreamedSnapshot,
  type StreamOptions,
} from './snapshot-stream.ts';
export {
  type LeftOutBook,
  type Series,
  type Survey,
  type SurveyedBook,
  type SurveyOptions,
  survey,
} from './survey.ts';
export { type SyntheticOptions, syntheticMarket } from './synthetic.ts';
export { formatTime } from './time.ts';
export type { MergedTrades } from './trades/trade-merger.ts';
