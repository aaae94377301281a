import { check } from './arguments.ts';
/** Nanoseconds in a second. */
export const SECOND = 1_000_000_000n;

/** The last time that fits in a signed 64-bit integer. */
export const MAX_TIME = 2n ** 63n - 1n;

/** The place value of a 64-bit integer's high half. */
export const TWO_TO_32 = 2 ** 32;

/** The UTC day of a time, counted from 1970. A day is a whole number of 2^16 nanoseconds, which keeps it exact. */
export function utcDay(high: number, low: number): number {
  return Math.floor((high * 2 ** 16 + (low >>> 16)) / (86_400e9 / 2 ** 16));
}

/**
 * An exact time from 1970 on, held as two 32-bit halves so that comparing rows allocates no BigInt. The halves are
 * unsigned values stored as signed integers, which V8 keeps in an object without boxing.
 */
export class Instant {
  high = 0;
  low = 0;

  /** From nanoseconds since the epoch. */
  static of(time: bigint): Instant {
    return new Instant().set(Number(time >> 32n), Number(time & 0xffffffffn));
  }

  /** Whole days since the epoch. */
  get utcDay(): number {
    return utcDay(this.high, this.low);
  }

  set(high: number, low: number): this {
    this.high = high | 0;
    this.low = low | 0;
    return this;
  }

  /** From whole seconds since the epoch, and nanoseconds after them. */
  setSeconds(seconds: number, nanoseconds: number): this {
    // The product has more digits than a double holds, so it is taken in two parts.
    const blocks = Math.floor(seconds / 0x10000);
    const upper = blocks * 1e9;
    const high = Math.floor(upper / 0x10000);
    const rest = (upper - high * 0x10000) * 0x10000 + (seconds - blocks * 0x10000) * 1e9 + nanoseconds;
    return this.set(high, 0).advance(rest);
  }

  copy(other: Instant): this {
    this.high = other.high;
    this.low = other.low;
    return this;
  }

  /** Nanoseconds after `other`. The sign is always right, and the value is exact up to 104 days. */
  since(other: Instant): number {
    return ((this.high >>> 0) - (other.high >>> 0)) * TWO_TO_32 + ((this.low >>> 0) - (other.low >>> 0));
  }

  equals(other: Instant): boolean {
    return this.low === other.low && this.high === other.high;
  }

  isBefore(other: Instant): boolean {
    return this.high === other.high ? this.low >>> 0 < other.low >>> 0 : this.high >>> 0 < other.high >>> 0;
  }

  /** Adds a whole number of nanoseconds. */
  advance(nanoseconds: number): this {
    const low = (this.low >>> 0) + nanoseconds;
    const carry = Math.floor(low / TWO_TO_32);
    return this.set(this.high + carry, low - carry * TWO_TO_32);
  }

  /** Reads element `index` of a 64-bit array seen as halves. */
  load(halves: Uint32Array, index: number): this {
    this.low = halves[2 * index] | 0;
    this.high = halves[2 * index + 1] | 0;
    return this;
  }

  /** Writes itself as element `index` of a 64-bit array seen as halves. */
  store(halves: Uint32Array, index: number): void {
    halves[2 * index] = this.low;
    halves[2 * index + 1] = this.high;
  }

  toBigInt(): bigint {
    return (BigInt(this.high >>> 0) << 32n) + BigInt(this.low >>> 0);
  }
}

/** Orders times from the earliest. */
export function compareTimes(a: bigint, b: bigint): number {
  return Number(a - b);
}

/** Nanoseconds since the epoch as ISO 8601 text in UTC, with all nine decimals. */
export function formatTime(time: bigint | string): string {
  const isCount = typeof time === 'bigint' || (typeof time === 'string' && /^\d{1,19}$/.test(time));
  const nanoseconds = isCount ? BigInt(time) : -1n;
  check(
    nanoseconds >= 0n && nanoseconds < 2n ** 64n,
    'time',
    'a bigint or string of nanoseconds since 1970',
    time,
  );
  const seconds = new Date(Number(nanoseconds / SECOND) * 1000).toISOString().slice(0, 19);
  return `${seconds}.${String(nanoseconds % SECOND).padStart(9, '0')}Z`;
}
