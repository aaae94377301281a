import { ArgumentError, DeviceFault, fill } from '@warpline/cuda-core';
import {
  binaryCrossEntropy,
  doubleDqn,
  huber,
  regimeWeights,
  smoothness,
  softmaxCrossEntropy,
} from '@warpline/losses';
import { describeDevices, describeRuns, expectClose, expectSame } from '@warpline/testing';
import { expect, test } from 'vitest';

describeRuns('known answers', (device, run) => {
  const floats = (values, shape) => device.from(new Float32Array(values), shape);
  const integers = (values) => device.from(new Int32Array(values));

  // The loss, then the gradient, which starts as tens.
  function results(call, options, input) {
    const [loss, gradient] = [floats([10]), device.tensor('f32', input.shape)];
    fill(gradient, 10);
    run(() => call({ ...options, loss, gradient }));
    return () => [...loss.readSync(), ...gradient.readSync()];
  }
  const bce = (logits, labels, more) => results(binaryCrossEntropy, { logits, labels, ...more }, logits);

  test('smoothness of [0, .5, .25] with lambda 2 adds to the gradient', () => {
    const [probabilities, raw] = [floats([0, 0.5, 0.25], [3, 1, 1]), floats([0])];
    const options = { probabilities, lambda: floats([2]), raw, accumulate: true };
    expectSame(results(smoothness, options, probabilities)(), [0.3125, 9, 11.5, 9.5]);
    expectSame(raw.readSync(), [0.15625]);
  });

  test.each([3, 4])('smoothness of one step of %i is 0, and leaves the gradient', (batch) => {
    const logits = floats([1, -2, 3, 4].slice(0, batch), [1, batch, 1]);
    expectSame(
      results(smoothness, { logits, lambda: 2, accumulate: true }, logits)(),
      [0, 10, 10, 10, 10].slice(0, batch + 1),
    );
  });

  test('BCE is finite at logits of ±100, and precise where it is tiny', () => {
    expectClose(bce(floats([100, -100, 100, -100]), floats([0, 1, 1, 0]))(), [50, 0.25, -0.25, 0, 0]);
    expectClose(bce(floats([30]), floats([1]))(), [Math.exp(-30), -Math.exp(-30)], { absolute: 0 });
  });

  test('a certain prediction costs 0 if it is right, and infinity if it is wrong', () => {
    const logits = floats([-Infinity, Infinity]);
    const softmax = (label) => results(softmaxCrossEntropy, { logits, labels: integers([label]) }, logits)();
    expectSame(bce(logits, floats([0, 1]))(), [0, 0, 0]);
    expectSame(bce(logits, floats([1, 0]))(), [Infinity, -0.5, 0.5]);
    expectSame(softmax(1), [0, 0, 0]);
    expectSame(softmax(0), [Infinity, -1, 1]);
    const steady = floats([Infinity, Infinity], [2, 1, 1]);
    expectSame(results(smoothness, { logits: steady, lambda: 1 }, steady)(), [0, 0, 0]);
  });

  test.each([undefined, 'all'])('a NaN target of huber is a fault, and shows (meanOver: %s)', (meanOver) => {
    const predictions = floats([1, 1]);
    const outcome = results(huber, { predictions, targets: floats([0, Number.NaN]), meanOver }, predictions);
    expect(() => device.synchronizeSync()).toThrow(/huber: a target is NaN.*maskNaN.*element 1/);
    expectSame(outcome(), [Number.NaN, 0.5, Number.NaN]);
  });

  test.each([{ maskNaN: true }, { meanOver: 'labelled' }])('with %j it is a mask', (asked) => {
    const predictions = floats([1, 1]);
    const outcome = results(huber, { predictions, targets: floats([0, Number.NaN]), ...asked }, predictions);
    expectSame(outcome(), [0.5, 1, 0]);
  });

  test('with every label masked the loss is 0, whatever the input', () => {
    const [input, masks] = [floats([1, Number.NaN], [1, 2]), floats([Number.NaN, Number.NaN], [1, 2])];
    expectSame(bce(input, masks)(), [0, 0, 0]);
    expectSame(results(huber, { predictions: input, targets: masks, maskNaN: true }, input)(), [0, 0, 0]);
    expectSame(results(softmaxCrossEntropy, { logits: input, labels: integers([-1]) }, input)(), [0, 0, 0]);
  });

  test('with no samples the loss is 0', () => {
    const empty = device.tensor('f32', [0, 4, 3]);
    expectSame(bce(empty, empty)(), [0]);
    expectSame(results(smoothness, { logits: empty, lambda: 1 }, empty)(), [0]);
    expectSame(
      results(softmaxCrossEntropy, { logits: empty, labels: device.tensor('i32', [0, 4]) }, empty)(),
      [0],
    );
  });

  test('a NaN input is never hidden', () => {
    const [input, zeros] = [floats([Number.NaN, 0], [1, 2]), floats([0, 0], [1, 2])];
    const td = { nextTargetQ: zeros, actions: integers([0]), rewards: floats([0]), discounts: 0.9 };
    const outcomes = [
      bce(input, zeros),
      results(huber, { predictions: input, targets: zeros }, input),
      results(softmaxCrossEntropy, { logits: input, labels: integers([1]) }, input),
      results(smoothness, { logits: input.reshape([2, 1, 1]), lambda: 1 }, input.reshape([2, 1, 1])),
      results(doubleDqn, { ...td, q: input, nextQ: zeros }, input),
      results(doubleDqn, { ...td, q: zeros, nextQ: input }, input),
      results(doubleDqn, { ...td, q: zeros, nextQ: zeros, nextTargetQ: input }, input),
      results(doubleDqn, { ...td, q: zeros, nextQ: zeros, rewards: floats([Number.NaN]) }, input),
    ];
    for (const outcome of outcomes) expectSame(outcome().slice(0, 2), [Number.NaN, Number.NaN]);
  });

  test('softmax takes huge logits, and -infinity for an impossible class', () => {
    const logits = floats([1000, 1000, -Infinity]);
    expectClose(results(softmaxCrossEntropy, { logits, labels: integers([0]) }, logits)(), [
      Math.LN2,
      -0.5,
      0.5,
      0,
    ]);
  });

  test('double DQN chooses with one network, evaluates with the other, and stops at a terminal state', () => {
    const [q, tdErrors] = [floats([1, 2, 3, 4], [2, 2]), floats([0, 0])];
    const options = {
      q,
      nextQ: floats([0, 1, Number.NaN, 0], [2, 2]),
      nextTargetQ: floats([100, 1, Infinity, Infinity], [2, 2]),
      actions: integers([0, 1]),
      rewards: floats([1, 1]),
      discounts: floats([0.5, 0]),
      sampleWeights: floats([1, 0.5]),
      tdErrors,
    };
    expectSame(results(doubleDqn, options, q)(), [0.6875, -0.25, 0, 0, 0.25]);
    expectSame(tdErrors.readSync(), [0.5, -3]);
  });

  test.each([
    [[], [2], [2, 2, 2, 2]],
    [
      [1, 2],
      [2, 4],
      [2, 4, 2, 4],
    ],
    [
      [2, 1],
      [2, 4],
      [2, 2, 4, 4],
    ],
    [
      [2, 2],
      [2, 4, 6, 8],
      [2, 4, 6, 8],
    ],
  ])('weights of shape %j broadcast over [2, 2] samples', (shape, values, perSample) => {
    const [logits, labels] = [floats([0, 0, 0, 0], [2, 2, 1]), floats([1, 1, 1, 1], [2, 2, 1])];
    for (const more of [
      { sampleWeights: floats(values, shape) },
      { positiveWeights: floats(values, [...shape, 1]) },
    ]) {
      expectClose(
        bce(logits, labels, more)().slice(1),
        perSample.map((weight) => -weight / 8),
      );
    }
  });

  test('regime weights mix three shares', () => {
    const [regimes, output] = [floats([9, 1, 0, 0, 9, 0.25, 0.25, 0.5], [2, 4]).columns(1), floats([0, 0])];
    const volatile = floats([8]);
    run(() => regimeWeights({ regimes, trending: 2, volatile, output }));
    expectSame(output.readSync(), [2, 4.75]);
  });

  function expectFault(outcome, message, expected) {
    expect(() => device.synchronizeSync()).toThrow(new DeviceFault(message));
    expectClose(outcome(), expected);
  }

  test.each([-1, 1.5, Infinity])('a BCE label of %f is a fault, and adds nothing', (label) => {
    const outcome = bce(floats([0, 0]), floats([1, label]), { accumulate: true });
    expectFault(outcome, 'binaryCrossEntropy: a label is out of range (element 1)', [Math.LN2 / 2, 9.75, 10]);
  });

  test.each([
    ['i32', 2],
    ['i32', -2],
    ['f32', 0.5],
    ['f32', -1],
    ['f32', 1e20],
  ])('an %s class of %f is a fault, and adds nothing', (dtype, label) => {
    const [logits, labels] = [
      floats([0, 0, 0, 0], [2, 2]),
      (dtype === 'i32' ? integers : floats)([0, label]),
    ];
    const outcome = results(softmaxCrossEntropy, { logits, labels }, logits);
    expectFault(outcome, 'softmaxCrossEntropy: a label is out of range (element 1)', [
      Math.LN2 / 2,
      -0.25,
      0.25,
      0,
      0,
    ]);
  });

  test('soft labels: a class of probability 0 may be ruled out, and a row of NaN is masked', () => {
    const logits = floats([0, 0, -Infinity, NaN, 1, 2], [2, 3]);
    const labels = floats([0.75, 0.25, 0, NaN, NaN, NaN], [2, 3]);
    expectClose(results(softmaxCrossEntropy, { logits, labels }, logits)(), [
      Math.LN2,
      -0.25,
      0.25,
      0,
      0,
      0,
      0,
    ]);
  });

  test.each([
    [1.5, -0.5],
    [0, Infinity],
    [1, NaN],
    [NaN, 1],
  ])('soft labels of %f and %f are a fault, and add nothing', (...row) => {
    const [logits, labels] = [floats([0, 0, 0, 0], [2, 2]), floats([1, 0, ...row], [2, 2])];
    const outcome = results(softmaxCrossEntropy, { logits, labels, meanOver: 'all' }, logits);
    expectFault(outcome, 'softmaxCrossEntropy: a label is out of range (element 1)', [
      Math.LN2 / 2,
      -0.25,
      0.25,
      0,
      0,
    ]);
  });

  test.each([-1, 2])('an action of %i is a fault, and adds nothing', (action) => {
    const q = floats([1, 2], [1, 2]);
    const options = {
      q,
      nextQ: q,
      nextTargetQ: q,
      actions: integers([action]),
      rewards: floats([5]),
      discounts: 0.9,
    };
    expectFault(results(doubleDqn, options, q), 'doubleDqn: an index is out of range (element 0)', [0, 0, 0]);
  });
});

describeDevices('bad input', (device) => {
  const f32 = (...shape) => device.tensor('f32', shape);
  const bce = (more) =>
    binaryCrossEntropy({ logits: f32(4, 2, 3), labels: f32(4, 2, 3), loss: f32(1), ...more });
  const smooth = (more) => smoothness({ logits: f32(4, 2, 3), lambda: 1, loss: f32(1), ...more });
  const inPlace = (logits) => bce({ logits, gradient: logits });

  test('weights that fit two axes are refused by every loss, and taken once they are reshaped', () => {
    const [input, actions] = [f32(4, 4, 3), device.tensor('i32', [4, 4])];
    const td = { q: input, nextQ: input, nextTargetQ: input, actions, rewards: f32(4, 4), discounts: 1 };
    for (const [loss, options] of [
      [binaryCrossEntropy, { logits: input, labels: input }],
      [softmaxCrossEntropy, { logits: input, labels: actions }],
      [huber, { predictions: input, targets: input }],
      [smoothness, { logits: input, lambda: 1 }],
      [doubleDqn, td],
    ]) {
      const weigh = (sampleWeights) => loss({ ...options, sampleWeights, loss: f32(1) });
      expect(() => weigh(f32(4))).toThrow('Reshape it to [4, 1] or [1, 4]');
      for (const weights of [f32(4, 1), f32(1, 4), f32(4, 4), f32(1)]) weigh(weights);
    }
    expect(() => bce({ logits: input, labels: input, positiveWeights: f32(4, 3) })).toThrow(
      'Reshape it to [4, 1, 3] or [1, 4, 3]',
    );
    bce({ sampleWeights: f32(2) });
  });

  test.each([
    ['logits must be f32', () => bce({ logits: device.tensor('f64', [4, 2, 3]) })],
    ['labels must be of shape [4, 2, 3]', () => bce({ labels: f32(2, 4, 3) })],
    ['gradient must be of shape [4, 2, 3]', () => bce({ gradient: f32(24) })],
    ['must not share memory', () => inPlace(f32(4, 2, 3))],
    ['sampleWeights must be of shape [4, 2]', () => bce({ sampleWeights: f32(4) })],
    ['sampleWeights must be of shape [4, 2]', () => bce({ sampleWeights: f32(4, 2, 3) })],
    ['positiveWeights must be of shape [3]', () => bce({ positiveWeights: f32(4, 3) })],
    ['weight must be a finite number', () => bce({ weight: Number.NaN })],
    ['loss must be of 1 elements', () => bce({ loss: f32(2) })],
    ['there is no output', () => bce({ loss: undefined })],
    ["unknown key 'posWeight'", () => bce({ posWeight: f32(3) })],
    ['either probabilities or logits', () => smooth({ probabilities: f32(4, 2, 3) })],
    ['logits must be of shape [any, any, any]', () => smooth({ logits: f32(4, 2) })],
    ['lambda must be of 3 elements', () => smooth({ lambda: f32(2) })],
    [
      'delta must be a finite number above 0',
      () => huber({ predictions: f32(2), targets: f32(2), delta: 0 }),
    ],
    [
      'labels must be of shape [4, 2] for class indices, or f32 of shape [4, 2, 3] for soft labels',
      () => softmaxCrossEntropy({ logits: f32(4, 2, 3), labels: f32(2, 4) }),
    ],
    [
      'regimes must be a tensor with three columns',
      () => regimeWeights({ regimes: f32(4, 2), output: f32(4) }),
    ],
  ])('is refused: %s', (message, call) => {
    expect(call).toThrow(ArgumentError);
    expect(call).toThrow(message);
  });
});
