/** A seeded source of test data that shares nothing with the generators under test. */
export interface TestRandom {
  /** In [0, 1). */
  uniform(): number;
  /** In [0, bound). */
  below(bound: number): number;
  normal(): number;
  /** `count` values in [low, high), by default [-1, 1). */
  floats(count: number, low?: number, high?: number): Float32Array;
  /** `count` whole numbers in [0, bound). */
  integers(count: number, bound: number): Int32Array;
}

/** A Weyl sequence through MurmurHash3's finaliser. */
export function seeded(seed: number): TestRandom {
  let state = Math.imul(seed + 1, 0x2545f491);
  function uniform(): number {
    state = (state + 0x9e3779b9) | 0;
    let mixed = Math.imul(state ^ (state >>> 16), 0x85ebca6b);
    mixed = Math.imul(mixed ^ (mixed >>> 13), 0xc2b2ae35);
    return ((mixed ^ (mixed >>> 16)) >>> 0) / 2 ** 32;
  }
  const below = (bound: number): number => Math.floor(uniform() * bound);
  return {
    uniform,
    below,
    normal: () => Math.sqrt(-2 * Math.log(1 - uniform())) * Math.cos(2 * Math.PI * uniform()),
    floats: (count, low = -1, high = 1) => new Float32Array(count).map(() => low + (high - low) * uniform()),
    integers: (count, bound) => new Int32Array(count).map(() => below(bound)),
  };
}

/** An element may differ from its reference by `absolute + relative × |reference|`. */
export interface Tolerance {
  readonly relative?: number;
  readonly absolute?: number;
}

/** Throws at the first element that is not close to its reference. NaN is close only to NaN. */
export function expectClose(
  actual: ArrayLike<number>,
  expected: ArrayLike<number>,
  { relative = 1e-5, absolute = 1e-6 }: Tolerance = {},
): void {
  if (actual.length !== expected.length)
    throw new Error(`Expected ${expected.length} values, got ${actual.length}`);
  for (let index = 0; index < expected.length; index++) {
    const [found, wanted] = [actual[index], expected[index]];
    const allowed = Number.isFinite(wanted) ? absolute + relative * Math.abs(wanted) : 0;
    if (Object.is(found, wanted) || Math.abs(found - wanted) <= allowed) continue;
    throw new Error(`Element ${index} of ${expected.length} is ${found}, not ${wanted} ± ${allowed}`);
  }
}

/** Throws at the first element that differs. Far quicker than `toEqual` on long arrays. */
export function expectSame(actual: ArrayLike<number>, expected: ArrayLike<number>): void {
  expectClose(actual, expected, { relative: 0, absolute: 0 });
}

/** Pearson's chi-square test of counts against weights. A right sampler fails it about once in 30,000 seeds. */
export function expectDistribution(counts: ArrayLike<number>, weights: ArrayLike<number>): void {
  if (counts.length !== weights.length)
    throw new Error(`Expected ${weights.length} counts, got ${counts.length}`);
  const total = (values: ArrayLike<number>): number =>
    Array.from(values).reduce((sum, value) => sum + value, 0);
  const scale = total(counts) / total(weights);
  let [statistic, freedom] = [0, -1];
  for (let cell = 0; cell < counts.length; cell++) {
    const expected = weights[cell] * scale;
    if (weights[cell] === 0 && counts[cell] > 0) throw new Error(`Cell ${cell} has no weight, but was drawn`);
    if (weights[cell] === 0) continue;
    statistic += (counts[cell] - expected) ** 2 / expected;
    freedom++;
  }
  // Wilson and Hilferty: the cube root of chi-square is nearly normal.
  const variance = 2 / (9 * Math.max(freedom, 1));
  const limit = Math.max(freedom, 1) * (1 - variance + 4 * Math.sqrt(variance)) ** 3;
  if (!(statistic <= limit))
    throw new Error(`Chi-square is ${statistic} on ${freedom} degrees; the limit is ${limit}`);
}
