// Random problems for each loss: a term for computeLosses, and the float64 function that it should compute.
import { fill } from '@warpline/cuda-core';
import { expectClose, seeded } from '@warpline/testing';
import * as definitions from './reference.ts';

const reference = { ...definitions };

/** Inputs of shape [steps, batch, cols]. With `views`, each tensor is a few columns of a wider one. */
export class Problem {
  constructor(device, [steps, batch, cols], { seed = 1, views = false, weighted = true } = {}) {
    Object.assign(this, { device, steps, batch, cols, views, random: seeded(seed), rows: steps * batch });
    this.values = this.matrix(() => 3 * this.random.normal());
    this.input = this.upload(this.values);
    this.weights = this.vector(() => (weighted ? 2 * this.random.uniform() : 1));
    this.sampleWeights = weighted ? this.uploadVector(this.weights) : undefined;
  }

  vector(draw) {
    return Array.from({ length: this.rows }, (_, row) => Math.fround(draw(row)));
  }

  matrix(draw, rows = this.rows) {
    return Array.from({ length: rows }, () => Array.from({ length: this.cols }, () => Math.fround(draw())));
  }

  upload(matrix, dtype = 'f32', axes = [this.steps, this.batch]) {
    const [width, margin] = [matrix[0].length, this.views ? 1 : 0];
    const whole = this.device.tensor(dtype, [...axes, width + 3 * margin]);
    fill(whole, dtype === 'f32' ? Number.NaN : -9);
    const view = whole.columns(margin, margin + width);
    view.write(matrix.flat());
    return view;
  }

  uploadVector(vector, dtype = 'f32') {
    return this.upload(
      vector.map((value) => [value]),
      dtype,
    );
  }

  masked(value) {
    return this.random.uniform() < 0.3 ? Number.NaN : value;
  }

  caseOf(term, given) {
    const all = { ...given, weights: this.weights };
    return {
      term: { ...term, sampleWeights: this.sampleWeights },
      given: all,
      loss: (input) => reference[term.kind](input, all),
    };
  }

  binaryCrossEntropy(meanOver = 'labelled') {
    const labels = this.matrix(() => this.masked(this.random.below(5) / 4));
    const perItem = this.matrix(() => 5 * this.random.uniform(), this.batch);
    const positives = labels.map((_, row) => perItem[row % this.batch]);
    const positiveWeights = this.upload(perItem, 'f32', [this.batch]);
    const term = {
      kind: 'binaryCrossEntropy',
      logits: this.input,
      labels: this.upload(labels),
      positiveWeights,
      meanOver,
    };
    return this.caseOf(term, { labels, positives, meanOver });
  }

  huber(meanOver = 'labelled', delta = 1.5) {
    const targets = this.matrix(() => this.masked(this.random.normal()));
    const term = {
      kind: 'huber',
      predictions: this.input,
      targets: this.upload(targets),
      delta,
      meanOver,
      maskNaN: true,
    };
    return this.caseOf(term, { targets, delta, meanOver });
  }

  softmaxCrossEntropy(meanOver = 'labelled', dtype = 'i32') {
    const labels = this.vector(() => this.masked(this.random.below(this.cols)));
    const stored = dtype === 'f32' ? labels : labels.map((label) => (Number.isNaN(label) ? -1 : label));
    const term = {
      kind: 'softmaxCrossEntropy',
      logits: this.input,
      labels: this.uploadVector(stored, dtype),
      meanOver,
    };
    return this.caseOf(term, { labels, meanOver });
  }

  // The labels of a row need not add up to 1. With a single class they are indices, and so 0.
  softLabels(meanOver = 'labelled') {
    const draw = () => (this.cols > 1 ? (this.random.below(3) * this.random.uniform()) / this.cols : 0);
    const labels = this.matrix(draw).map((row) =>
      Number.isNaN(this.masked(0)) ? row.fill(Number.NaN) : row,
    );
    const term = { kind: 'softmaxCrossEntropy', logits: this.input, labels: this.upload(labels), meanOver };
    return this.caseOf(term, { labels, meanOver });
  }

  smoothness(name = 'logits', layout = 'time-major') {
    const [lambda] = this.matrix(() => 0.5 + this.random.uniform(), 1);
    const [steps, batch] = layout === 'time-major' ? [this.steps, this.batch] : [this.batch, this.steps];
    const raw = this.device.tensor('f32', [this.cols]);
    const term = {
      kind: 'smoothness',
      [name]: this.input,
      lambda: this.device.from(Float32Array.from(lambda)),
      raw,
      layout,
    };
    return this.caseOf(term, { steps, batch, layout, lambda, fromLogits: name === 'logits' });
  }

  doubleDqn() {
    const given = {
      nextQ: this.matrix(() => this.random.below(3)),
      nextTargetQ: this.matrix(() => this.random.normal()),
      actions: this.vector(() => this.random.below(this.cols)),
      rewards: this.vector(() => this.random.normal()),
      discounts: this.vector(() => this.random.below(3) * 0.45),
      delta: 2,
    };
    const term = {
      kind: 'doubleDqn',
      q: this.input,
      nextQ: this.upload(given.nextQ),
      nextTargetQ: this.upload(given.nextTargetQ),
      actions: this.uploadVector(given.actions, 'i32'),
      rewards: this.uploadVector(given.rewards),
      discounts: this.uploadVector(given.discounts),
      tdErrors: this.uploadVector(this.vector(() => 7)),
      delta: 2,
    };
    return this.caseOf(term, given);
  }

  /** Compares a gradient with central differences of `loss`: everywhere, or at its ends and some random elements. */
  expectGradient(gradient, loss, earlier = 0) {
    const found = gradient.readSync();
    const some = () => [0, found.length - 1, ...this.random.integers(10, found.length)];
    const indices = found.length <= 200 ? [...found.keys()] : some();
    const slopes = indices.map((index) => earlier + reference.slopeAt(loss, this.values, index));
    expectClose(
      indices.map((index) => found[index]),
      slopes,
      { relative: 2e-4, absolute: 2e-5 / this.rows },
    );
  }

  /** Checks the outputs that only some losses have. */
  expectExtras({ term, given }) {
    if (term.raw) expectClose(term.raw.readSync(), reference.rawSmoothness(this.values, given));
    if (term.tdErrors) expectClose(term.tdErrors.readSync(), reference.tdErrors(this.values, given));
  }
}

export const EVERY_LOSS = [
  ['binaryCrossEntropy', 'labelled'],
  ['binaryCrossEntropy', 'all'],
  ['huber', 'labelled'],
  ['huber', 'all', Infinity],
  ['softmaxCrossEntropy', 'labelled', 'i32'],
  ['softmaxCrossEntropy', 'all', 'f32'],
  ['softLabels', 'labelled'],
  ['smoothness', 'logits', 'time-major'],
  ['smoothness', 'probabilities', 'time-major'],
  ['smoothness', 'logits', 'batch-major'],
  ['doubleDqn'],
].map(([kind, ...settings]) => [[kind, ...settings].join(', '), (problem) => problem[kind](...settings)]);
