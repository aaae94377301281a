import { MAX_SIMPLE_LENGTH, POWERS_OF_TEN } from '../../text/numbers.ts';

/** One message of Bybit's order-book stream. Nothing in it has been checked. */
export interface Message {
  topic?: unknown;
  type?: unknown;
  /** When Bybit sent it, and when its matching engine made the change, in milliseconds. */
  ts?: unknown;
  cts?: unknown;
  /** The symbol, the bids, the asks and the update id. */
  data?: { s?: unknown; b?: unknown; a?: unknown; u?: unknown };
}

const QUOTE = 34;
const POINT = 46;
const ZERO = 48;

const NAME = String.raw`"([\w.-]+)"`;
const COUNT = String.raw`([1-9]\d*)`;
const DECIMAL = String.raw`"(?=[\d.]{1,${MAX_SIMPLE_LENGTH}}")\d+(?:\.\d+)?"`;
const LEVEL = String.raw`\[${DECIMAL}, ?${DECIMAL}\]`;
const LIST = String.raw`\[((?:${LEVEL}(?:, ?${LEVEL})*)?)\]`;
const DATA = String.raw`\{"s": ?${NAME}, ?"b": ?${LIST}, ?"a": ?${LIST}, ?"u": ?${COUNT}, ?"seq": ?${COUNT}\}`;
/** A line as Bybit writes it, or as Python saves it again. */
const PLAIN_LINE = new RegExp(
  String.raw`^\{"topic": ?${NAME}, ?"type": ?${NAME}, ?"ts": ?${COUNT}, ?"data": ?${DATA}(?:, ?"cts": ?${COUNT})?\}$`,
);

/** The levels of a plain line, still as text such as `["1.5","2"],["1.4","0"]`. */
export class PlainLevels {
  private at = 0;

  constructor(private readonly text: string) {}

  get hasMore(): boolean {
    return this.at < this.text.length - 1;
  }

  /** The next price or size. */
  next(): number {
    const { text } = this;
    let { at } = this;
    while (text.charCodeAt(at++) !== QUOTE);
    let digits = 0;
    let point = 0;
    for (let code = text.charCodeAt(at++); code !== QUOTE; code = text.charCodeAt(at++)) {
      if (code === POINT) point = at;
      else digits = digits * 10 + (code - ZERO);
    }
    this.at = at;
    return digits / POWERS_OF_TEN[point === 0 ? 0 : at - 1 - point];
  }
}

/** Parses a line, or throws if it is not JSON. A plain line skips `JSON.parse`, which makes a string of every number. */
export function parseMessage(line: string): Message {
  const match = PLAIN_LINE.exec(line);
  if (!match) return JSON.parse(line) ?? {};
  const [, topic, type, ts, s, bids, asks, u, , cts] = match;
  return { topic, type, ts, cts, data: { s, b: new PlainLevels(bids), a: new PlainLevels(asks), u } };
}
