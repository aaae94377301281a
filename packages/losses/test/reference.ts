// Each loss's value in float64, straight from its definition, over nested arrays of [sample][column].
const sum = (values) => values.reduce((total, value) => total + value, 0);
const sigmoid = (x) => 1 / (1 + Math.exp(-x));
const softplus = (x) => Math.max(x, 0) + Math.log1p(Math.exp(-Math.abs(x)));
const huberOf = (error, delta) =>
  Math.abs(error) <= delta ? error ** 2 / 2 : delta * (Math.abs(error) - delta / 2);

// The losses of masked elements are undefined.
function mean(losses, meanOver) {
  const labelled = losses.filter((lossOf) => lossOf !== undefined);
  return sum(labelled) / Math.max(1, meanOver === 'all' ? losses.length : labelled.length);
}

function eachElement(matrix, lossOf) {
  const losses = [];
  for (const [row, values] of matrix.entries()) {
    for (let col = 0; col < values.length; col++) losses.push(lossOf(values[col], row, col));
  }
  return losses;
}

export function binaryCrossEntropy(logits, { labels, positives, weights, meanOver }) {
  const lossOf = (x, row, col) => {
    const y = labels[row][col];
    if (Number.isNaN(y)) return undefined;
    return weights[row] * (positives[row][col] * y * softplus(-x) + (1 - y) * softplus(x));
  };
  return mean(eachElement(logits, lossOf), meanOver);
}

export function huber(predictions, { targets, delta, weights, meanOver }) {
  const lossOf = (error, row) => (Number.isNaN(error) ? undefined : weights[row] * huberOf(error, delta));
  return mean(
    eachElement(predictions, (x, row, col) => lossOf(x - targets[row][col], row)),
    meanOver,
  );
}

export function softmaxCrossEntropy(logits, { labels, weights, meanOver }) {
  const lossOf = (values, row) => {
    const [label, logSum] = [labels[row], Math.log(sum(values.map(Math.exp)))];
    if (!Array.isArray(label)) return label >= 0 ? weights[row] * (logSum - values[label]) : undefined;
    if (Number.isNaN(label[0])) return undefined;
    return weights[row] * sum(label.map((share, col) => share * (logSum - values[col])));
  };
  return mean(logits.map(lossOf), meanOver);
}

export function tdErrors(q, { nextQ, nextTargetQ, actions, rewards, discounts }) {
  return q.map((values, row) => {
    const choice = nextQ[row].indexOf(Math.max(...nextQ[row]));
    return rewards[row] + discounts[row] * nextTargetQ[row][choice] - values[actions[row]];
  });
}

export function doubleDqn(q, given) {
  return mean(tdErrors(q, given).map((error, row) => given.weights[row] * huberOf(error, given.delta)));
}

export function rawSmoothness(input, { steps, batch, layout, fromLogits, weights }) {
  const rowOf = (step, item) => (layout === 'time-major' ? step * batch + item : item * steps + step);
  const probability = fromLogits ? sigmoid : (p) => p;
  return input[0].map((_, col) => {
    const pairs = [];
    for (let step = 1; step < steps; step++) {
      for (let item = 0; item < batch; item++) {
        const [now, before] = [rowOf(step, item), rowOf(step - 1, item)];
        pairs.push(weights[now] * (probability(input[now][col]) - probability(input[before][col])) ** 2);
      }
    }
    return mean(pairs);
  });
}

export function smoothness(input, given) {
  return sum(rawSmoothness(input, given).map((raw, col) => given.lambda[col] * raw));
}

/** The central difference of `loss` at one element, counted in row-major order. */
export function slopeAt(loss, input, index) {
  const [values, col] = [input[Math.floor(index / input[0].length)], index % input[0].length];
  const [middle, step] = [values[col], 1e-4];
  values[col] = middle + step;
  const above = loss(input);
  values[col] = middle - step;
  const below = loss(input);
  values[col] = middle;
  return (above - below) / (2 * step);
}
