import { check } from './arguments.ts';

function rotate(word: number, bits: number): number {
  return (word << bits) | (word >>> (32 - bits));
}

/** A seeded random generator: Marsaglia's xorshift128, with its output scrambled by multiplication. */
export class Xorshift128 {
  // The state, from its oldest word to its newest.
  private x = 0;
  private y = 0;
  private z = 0x9e3779b9 | 0;
  private w = 0x7f4a7c15;

  constructor(seed: number) {
    check(Number.isSafeInteger(seed), 'seed', 'a whole number', seed);
    this.x = seed | 0;
    this.y = Math.floor(seed / 2 ** 32) | 0;
    // Nearby seeds start from nearly equal states, which take some rounds to diverge.
    for (let round = 0; round < 128; round++) this.bits();
  }

  /** 32 random bits. */
  bits(): number {
    const { x, w } = this;
    const oldest = x ^ (x << 11);
    this.x = this.y;
    this.y = this.z;
    this.z = w;
    this.w = w ^ (w >>> 19) ^ oldest ^ (oldest >>> 8);
    return Math.imul(rotate(Math.imul(this.w, 0x85ebca6b), 15), 0xc2b2ae35);
  }

  /** Uniform between 0 and 1, both excluded. */
  uniform(): number {
    return ((this.bits() >>> 0) + 0.5) / 2 ** 32;
  }

  /** Normal, with mean 0 and variance 1. */
  normal(): number {
    return Math.sqrt(-2 * Math.log(this.uniform())) * Math.cos(2 * Math.PI * this.uniform());
  }
}
