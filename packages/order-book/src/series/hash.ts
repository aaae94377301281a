/** A quick 64-bit hash of 32-bit words. It tells data apart, and is no defence against forgery. */
export class Hash {
  low = 1;
  high = 2;

  /** Goes on from the state that another hash was in. */
  resume(low: number, high: number): void {
    this.low = low;
    this.high = high;
  }

  /** Takes in an even number of words. Each round can be undone, so no change to one word goes unseen. */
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
