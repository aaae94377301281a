/** A fast, non-cryptographic 64-bit hash of 32-bit words. */
export class Hash {
  low = 1;
  high = 2;

  /** Continues from another hash's state. */
  resume(low: number, high: number): this {
    this.low = low;
    this.high = high;
    return this;
  }

  /** Hashes two words. The round is invertible, so changing any one word changes the hash. */
  mix(first: number, second: number): void {
    const left = Math.imul(this.low ^ first, 0x9e3779b1);
    const right = Math.imul(this.high ^ second, 0x85ebca77);
    this.low = ((right << 13) | (right >>> 19)) ^ left;
    this.high = (left << 17) | (left >>> 15);
  }

  /** Hashes an even number of words. */
  add(words: Int32Array, start: number, count: number): void {
    // V8 keeps a local copy in registers.
    const hash = new Hash().resume(this.low, this.high);
    for (let index = start; index < start + count; index += 2) hash.mix(words[index], words[index + 1]);
    this.resume(hash.low, hash.high);
  }

  toString(): string {
    return `${this.low} ${this.high}`;
  }
}
