/** A quick 64-bit hash of 32-bit words. It tells data apart, and is no defence against forgery. */
export class Hash {
  readonly lanes = Int32Array.of(1, 2);

  reset(): void {
    this.lanes[0] = 1;
    this.lanes[1] = 2;
  }

  /** Takes in an even number of words. Each round can be undone, so no change to one word goes unseen. */
  add(words: Int32Array): void {
    let a = this.lanes[0];
    let b = this.lanes[1];
    for (let index = 0; index < words.length; index += 2) {
      const first = Math.imul(a ^ words[index], 0x9e3779b1);
      const second = Math.imul(b ^ words[index + 1], 0x85ebca77);
      a = ((second << 13) | (second >>> 19)) ^ first;
      b = (first << 17) | (first >>> 15);
    }
    this.lanes[0] = a;
    this.lanes[1] = b;
  }

  toString(): string {
    return Buffer.from(this.lanes.buffer).toString('hex');
  }
}
