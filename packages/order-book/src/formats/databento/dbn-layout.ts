/** The bytes `DBN`, as the low three bytes of a little-endian 32-bit word. */
export const MAGIC = 0x4e4244;

/** Byte offsets in the header. */
export const HEADER = {
  version: 3,
  length: 4,
  dataset: 8,
  schema: 24,
  start: 26,
  end: 34,
  /** The input symbology (stype_in), then the output symbology (stype_out). Version 1 has them 8 bytes later. */
  symbologies: 50,
  symbolWidth: 53,
  definitionLength: 108,
  symbols: 112,
} as const;

/** The magic, the version and the header's length. */
export const PRELUDE_BYTES = 8;

/** Schema numbers. */
export const SCHEMA = { mbp10: 2, mixed: 0xffff } as const;

/** Symbology numbers. */
export const SYMBOLOGY = { instrumentId: 0, rawSymbol: 1 } as const;

/** Bytes in a symbol, its terminator included. */
export const SYMBOL_WIDTH = { version1: 22, later: 71 } as const;

/** Record types. */
export const RECORD_TYPE = {
  mbp10: 0x0a,
  definition: 0x13,
  error: 0x15,
  symbolMapping: 0x16,
  system: 0x17,
} as const;

/** Byte offsets in an MBP-10 record. Those before `price` are common to all records, and the rest to all read here. */
export const RECORD = {
  words: 0,
  type: 1,
  publisher: 2,
  instrument: 4,
  eventTime: 8,
  price: 16,
  size: 24,
  action: 28,
  side: 29,
  flags: 30,
  receiveTime: 32,
  levels: 48,
} as const;

/** Byte offsets in one level of that record. */
export const LEVEL = { bidPrice: 0, askPrice: 8, bidSize: 16, askSize: 20, bytes: 32 } as const;

/** Bytes in the part common to all records. */
export const RECORD_HEADER_BYTES = 16;

/** Bytes in an MBP-10 record. A live capture may add 8, for the time it was sent. */
export const MBP10_BYTES = 368;

/** Byte offsets in a symbol-mapping record. Version 1 has only its two symbols, from byte 16. */
export const MAPPING = { inputSymbol: 17, symbology: 88, symbol: 89, bytes: 176 } as const;

/** The high half of the price that marks an empty level. Its low half is all ones. */
export const NO_PRICE_HIGH = 0x7fffffff;

/** Prices are integers in units of 10^-9. */
export const PRICE_DECIMALS = 9;

/** Character codes of actions. */
export const ACTION = { add: 65, clear: 82, trade: 84 } as const;

/** The bits of a record's flags that matter here: F_LAST, F_BAD_TS_RECV and F_MAYBE_BAD_BOOK. */
export const FLAG = { last: 128, badReceiveTime: 8, maybeBadBook: 4 } as const;

/** The dataset names that `writeDbn` gives to rows that hold every event, and to samples. */
export const DATASET = { everyEvent: 'WARPLINE', samples: 'WARPLINE.SAMPLE' } as const;

/** Character codes of a trade's aggressor. */
export const SIDE = { sell: 65, buy: 66, none: 78 } as const;
