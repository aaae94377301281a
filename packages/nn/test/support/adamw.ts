// AdamW in plain float64.

export const normOf = (values: Float32Array): number =>
  Math.sqrt(values.reduce((total, value) => total + value ** 2, 0));

/** The weights after one step for each of the gradients. */
export function referenceSteps(
  start: Float32Array,
  gradients: readonly Float32Array[],
  options: Readonly<Record<string, number>>,
  rateAt: (done: number) => number,
): Float64Array {
  const { beta1 = 0.9, beta2 = 0.999, epsilon = 1e-8, weightDecay = 0.01, clipNorm = Infinity } = options;
  const weights = Float64Array.from(start);
  const [first, second] = [new Float64Array(start.length), new Float64Array(start.length)];
  for (const [done, gradient] of gradients.entries()) {
    const scale = Math.min(1, clipNorm / normOf(gradient));
    for (let i = 0; i < weights.length; i++) {
      first[i] = beta1 * first[i] + (1 - beta1) * gradient[i] * scale;
      second[i] = beta2 * second[i] + (1 - beta2) * (gradient[i] * scale) ** 2;
      const deviation = Math.sqrt(second[i] / (1 - beta2 ** (done + 1)));
      const direction = first[i] / (1 - beta1 ** (done + 1)) / (deviation + epsilon);
      weights[i] -= rateAt(done) * (direction + weightDecay * weights[i]);
    }
  }
  return weights;
}
