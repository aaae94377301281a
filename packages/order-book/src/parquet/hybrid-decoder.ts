/** The most bits that one 32-bit read holds at any bit offset. No dictionary within the limit on pages needs more. */
const MAX_WIDTH = 25;
const TOO_SHORT = 'a page lacks some of its values';
const OUT_OF_RANGE = 'a value is missing from its dictionary';

/**
 * Streams integers in Parquet's hybrid of run-length encoding and bit packing. The library decodes a whole page of
 * them into a plain array, which takes several times the time and memory.
 */
export class HybridDecoder {
  /** The bytes, padded so that a 32-bit read may start at any of them. */
  private readonly view: DataView;
  private readonly length: number;
  /** The byte at which the next run starts. */
  private nextRun = 0;
  /** How many values the current run still has. */
  private left = 0;
  /** The value that it repeats, or -1 if it is packed, with its next value at `bit`. */
  private repeated = -1;
  private bit = 0;

  constructor(
    bytes: Uint8Array,
    private readonly width: number,
    /** Every value must be less than this. */
    private readonly limit: number,
  ) {
    if (width > MAX_WIDTH) throw new Error(`indices of ${width} bits are not supported`);
    const padded = new Uint8Array(bytes.length + 4);
    padded.set(bytes);
    this.view = new DataView(padded.buffer);
    this.length = bytes.length;
    if (width === 0 && limit > 0) [this.left, this.repeated] = [Number.POSITIVE_INFINITY, 0];
  }

  /** Reads the next values into the start of `target`. */
  read(target: Int32Array, count: number): void {
    for (let filled = 0; filled < count; ) {
      while (this.left === 0) this.startRun();
      const taken = Math.min(count - filled, this.left);
      if (this.repeated >= 0) target.fill(this.repeated, filled, filled + taken);
      else this.unpack(target, filled, filled + taken);
      this.left -= taken;
      filled += taken;
    }
  }

  /** Skips the next values if they are one run of `value`, and returns whether they were. */
  skipRun(value: number, count: number): boolean {
    while (this.left === 0) this.startRun();
    if (this.repeated !== value || this.left < count) return false;
    this.left -= count;
    return true;
  }

  private unpack(target: Int32Array, start: number, end: number): void {
    const { view, width, limit } = this;
    const mask = (1 << width) - 1;
    let bit = this.bit | 0;
    this.bit += (end - start) * width;
    if (this.bit > 8 * this.length) throw new Error(TOO_SHORT);
    // The sign bit stays set as long as every value is below the limit, which saves a branch for each.
    let below = -1;
    for (let index = start; index < end; index++, bit = (bit + width) | 0) {
      const value = (view.getInt32(bit >>> 3, true) >> (bit & 7)) & mask;
      below &= value - limit;
      target[index] = value;
    }
    if (below >= 0) throw new Error(OUT_OF_RANGE);
  }

  private startRun(): void {
    let header = 0;
    for (let shift = 0, byte = 0x80; byte >= 0x80; shift += 7) {
      byte = this.readByte();
      header |= (byte & 0x7f) << shift;
    }
    const count = header >>> 1;
    if (header & 1) {
      this.left = 8 * count;
      this.repeated = -1;
      this.bit = 8 * this.nextRun;
      this.nextRun += count * this.width;
    } else {
      this.left = count;
      this.repeated = 0;
      for (let shift = 0; shift < this.width; shift += 8) this.repeated |= this.readByte() << shift;
      if (this.repeated >>> 0 >= this.limit) throw new Error(OUT_OF_RANGE);
    }
  }

  private readByte(): number {
    if (this.nextRun >= this.length) throw new Error(TOO_SHORT);
    return this.view.getUint8(this.nextRun++);
  }
}
