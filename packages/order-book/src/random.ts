function rotate(word: number, bits: number): number {
  return (word << bits) | (word >>> (32 - bits));
}

/** A seeded generator, Marsaglia's xorshift128 with a multiply on its output. */
export class Random {
  private readonly state: Int32Array;

  constructor(seed: number) {
    this.state = Int32Array.of(seed, Math.floor(seed / 2 ** 32), 0x9e3779b9, 0x7f4a7c15);
    // Nearby seeds start from nearly equal states, which take some rounds to part.
    for (let round = 0; round < 128; round++) this.bits();
  }

  /** 32 random bits. */
  bits(): number {
    const state = this.state;
    const oldest = state[0] ^ (state[0] << 11);
    const newest = state[3];
    state[0] = state[1];
    state[1] = state[2];
    state[2] = newest;
    state[3] = newest ^ (newest >>> 19) ^ oldest ^ (oldest >>> 8);
    return Math.imul(rotate(Math.imul(state[3], 0x85ebca6b), 15), 0xc2b2ae35);
  }

  /** Uniform between 0 and 1, and never either. */
  uniform(): number {
    return ((this.bits() >>> 0) + 0.5) / 2 ** 32;
  }

  /** Normal, with mean 0 and variance 1. */
  normal(): number {
    return Math.sqrt(-2 * Math.log(this.uniform())) * Math.cos(2 * Math.PI * this.uniform());
  }
}
