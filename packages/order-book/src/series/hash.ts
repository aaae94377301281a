/** A fast, non-cryptographic 64-bit hash of 32-bit words. */
export class Hash {
  low = 1;
  high = 2;

  /** Continues from another hash's state. */
  resume(low: number, high: number): void {
    this.low = low;
    this.high = high;
  }

  /** Hashes an even number of words. Each round is invertible, so changing any one word changes the hash. */
  add(words: Int32Array, start: number, count: number): void {
    let { low, high } = this;
    for (let index = start; index < start + count; index += 2) {
      const first = Math.imul(low ^ words[index], 0x9e3779b1);
      const second = Math.imul(high ^ words[index + 1], 0x85ebca77);
      low = ((second << 13) | (second >>> 19)) ^ first;
      high = (first << 17) | (first >>> 15);
    }
    this.resume(low, high);
  }

  toString(): string {
    return `${this.low} ${this.high}`;
  }
}
