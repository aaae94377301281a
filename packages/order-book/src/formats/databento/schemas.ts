import { LEVELS, type RowSource } from '../../rows.ts';
import { MBP10_BYTES, RECORD_TYPE, SCHEMA } from './dbn-layout.ts';

/** A Databento schema that can be read. */
export interface Schema {
  /** Its number in a DBN header. */
  id: number;
  recordType: number;
  /** The length of a DBN record. */
  bytes: number;
  /** Levels on each side. A schema with none holds only trades. */
  depth: number;
  /**
   * Whether a row is the book at the end of an interval, rather than an event. Its trade and `ts_event` may then be
   * left over from an earlier interval, so they are not used.
   */
  isSampled: boolean;
}

/** Market by price, ten levels deep. */
export const MBP10: Schema = {
  id: SCHEMA.mbp10,
  recordType: RECORD_TYPE.mbp10,
  bytes: MBP10_BYTES,
  depth: LEVELS,
  isSampled: false,
};
/** The same with only the best level. */
export const MBP1: Schema = { id: 1, recordType: 0x01, bytes: 80, depth: 1, isSampled: false };
/** The best level once a second. */
export const BBO: Schema = { id: 18, recordType: 0xc3, bytes: 80, depth: 1, isSampled: true };
/** Trades, without a book. */
export const TRADES: Schema = { id: 4, recordType: 0x00, bytes: 48, depth: 0, isSampled: false };

/** All of them, the deepest first. The third is the best level once a minute. */
export const SCHEMAS: readonly Schema[] = [MBP10, MBP1, { ...BBO, id: 19, recordType: 0xc4 }, BBO, TRADES];

/** The remedy for a file of another schema. */
export const ASK_FOR_BOOKS = 'Download the data with the schema mbp-10, mbp-1, bbo-1s or bbo-1m.';

/** The schema with a header's number. Of a live capture, which may mix schemas, the MBP-10 records are read. */
export function schemaWithId(id: number): Schema | undefined {
  return id === SCHEMA.mixed ? MBP10 : SCHEMAS.find((schema) => schema.id === id);
}

/** What a source of this schema holds. */
export function contentsOf({
  depth,
  isSampled,
}: Schema): Pick<RowSource, 'hasEveryEvent' | 'hasTrades' | 'tradeClock'> {
  return depth === 0 ? { tradeClock: 'receive' } : { hasEveryEvent: !isSampled, hasTrades: !isSampled };
}
