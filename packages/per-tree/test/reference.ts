// A sum tree's contract, with no tree.

export const totalOf = (priorities) => priorities.reduce((sum, priority) => sum + priority, 0);

// The slot that owns each mass, by running sums and bisection.
export function slotsOf(priorities, masses) {
  const ends = new Float64Array(priorities);
  for (let slot = 1; slot < ends.length; slot++) ends[slot] += ends[slot - 1];
  const lastPositive = priorities.findLastIndex((priority) => priority > 0);
  return Array.from(masses, (mass) => {
    let [low, high] = [0, lastPositive];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (mass < ends[middle]) high = middle;
      else low = middle + 1;
    }
    return low;
  });
}

// Eighths up to 128, a third of them zero: every sum of these is exact, in any order.
export const exactPriorities = (random, count) =>
  new Float32Array(count).map(() => (random.below(3) === 0 ? 0 : (1 + random.below(1024)) / 8));

// Spread over twelve powers of ten, so that the order of a sum shows in its bits.
export const roughPriorities = (random, count) =>
  new Float32Array(count).map(() => 10 ** (12 * random.uniform() - 6));
