import type { Snapshot } from './snapshot.ts';

const scratch = new Float32Array(1);
const scratchBits = new Int32Array(scratch.buffer);

/** A quick 64-bit hash of a run of snapshots. It tells data apart, and is no defence against forgery. */
export class SeriesHash {
  private readonly lanes = Int32Array.of(1, 2);
  private readonly fields = new Int32Array(6);

  add(snapshot: Snapshot): void {
    const { fields } = this;
    scratch[0] = snapshot.tradeVolume;
    fields[0] = snapshot.time.low;
    fields[1] = snapshot.time.high;
    fields[2] = snapshot.until.low;
    fields[3] = snapshot.until.high;
    fields[4] = scratchBits[0];
    fields[5] = 2 * snapshot.day + (snapshot.isTrade ? 1 : 0);
    this.mix(fields);
    this.mix(snapshot.words);
  }

  toString(): string {
    return Buffer.from(this.lanes.buffer).toString('hex');
  }

  /** Each round can be undone, so a change to any one word always changes the hash. */
  private mix(words: Int32Array): void {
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
}
