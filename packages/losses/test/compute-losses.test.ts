import { fill, openDevice } from '@warpline/cuda-core';
import { computeLosses } from '@warpline/losses';
import { describeRuns, expectClose, expectSame } from '@warpline/testing';
import { expect, test } from 'vitest';
import { EVERY_LOSS, Problem } from './cases.ts';

const sum = (values) => values.reduce((total, value) => total + value, 0);

describeRuns('computeLosses', (device, run) => {
  test.each([
    ['BCE and smoothness from logits', (problem) => [problem.binaryCrossEntropy(), problem.smoothness()]],
    ['smoothness and BCE', (problem) => [problem.smoothness(), problem.binaryCrossEntropy()]],
    ['losses of every kind', (problem) => EVERY_LOSS.map(([, caseOf]) => caseOf(problem))],
  ])('%s into one gradient give the gradient of their sum', (_, casesOf) => {
    const problem = new Problem(device, [8, 70, 3], { views: true });
    const cases = casesOf(problem);
    const [wide, values, total] = [[8, 70, 5], [cases.length], []].map((shape) =>
      device.tensor('f32', shape),
    );
    const terms = cases.map(({ term }, index) => ({
      ...term,
      gradient: wide.columns(1, 4),
      accumulate: index > 0,
      loss: values.rows(index, index + 1),
    }));
    run(() => computeLosses(terms, { total }), 2);
    const each = (input) => cases.map(({ loss }) => loss(input));
    expectClose(values.readSync(), each(problem.values));
    expectClose(total.readSync(), [sum(each(problem.values))]);
    problem.expectGradient(wide.columns(1, 4), (input) => sum(each(input)));
    for (const chosen of cases) problem.expectExtras(chosen);
  });

  test('terms of different sizes fill their own views of one gradient, and nothing else', () => {
    const gradient = device.tensor('f32', [6, 90, 27]);
    fill(gradient, 5);
    const direction = new Problem(device, [6, 90, 3], { seed: 1 });
    const size = new Problem(device, [6, 90, 6], { seed: 2, views: true });
    const bins = new Problem(device, [1, 90, 11], { seed: 3 });
    const [smooth, bce, huber, softmax] = [
      direction.smoothness(),
      direction.binaryCrossEntropy(),
      size.huber(),
      bins.softmaxCrossEntropy(),
    ];
    const views = [gradient.columns(0, 3), gradient.columns(9, 15), gradient.rows(5).columns(15, 26)];
    const total = device.tensor('f32', [1]);
    const terms = [
      { ...smooth.term, gradient: views[0] },
      { ...huber.term, gradient: views[1], weight: 0.25 },
      { ...softmax.term, gradient: views[2] },
      { ...bce.term, gradient: views[0], accumulate: true },
    ];
    run(() => computeLosses(terms, { total }), 3);
    const ofDirection = (input) => smooth.loss(input) + bce.loss(input);
    direction.expectGradient(views[0], ofDirection);
    size.expectGradient(views[1], (input) => 0.25 * huber.loss(input));
    bins.expectGradient(views[2], softmax.loss);
    expectClose(total.readSync(), [
      ofDirection(direction.values) + 0.25 * huber.loss(size.values) + softmax.loss(bins.values),
    ]);
    const written = sum(views.map((view) => view.size));
    expect(gradient.readSync().filter((value) => value === 5).length).toBe(gradient.size - written);
  });

  test('the bits repeat, whatever the number of CPU threads', () => {
    const resultsOn = (target, launch) => {
      const problem = new Problem(target, [10, 400, 5]);
      const [gradient, total] = [target.tensor('f32', [10, 400, 5]), target.tensor('f32', [1])];
      const terms = [problem.huber(), problem.smoothness()].map(({ term }, index) => ({
        ...term,
        gradient,
        accumulate: index > 0,
      }));
      launch(() => computeLosses(terms, { total }));
      return [...gradient.readSync(), ...total.readSync(), ...terms[1].raw.readSync()];
    };
    using other = device.kind === 'cpu' ? openDevice('cpu', { threads: 5 }) : openDevice('cuda');
    expectSame(
      resultsOn(device, run),
      resultsOn(other, (work) => work()),
    );
  });

  test('a term may not overwrite, or partly overlap, the gradient of another', () => {
    const { term } = new Problem(device, [2, 2, 2]).huber();
    const wide = device.tensor('f32', [2, 2, 3]);
    const first = { ...term, gradient: wide.columns(0, 2) };
    expect(() => computeLosses([first, first])).toThrow('terms[1] would overwrite');
    const shifted = { ...term, gradient: wide.columns(1, 3), accumulate: true };
    expect(() => computeLosses([first, shifted])).toThrow('must not share memory');
    expect(() => computeLosses([first, { ...term, kind: 'hubert' }])).toThrow(
      'terms[1]: kind must be one of',
    );
    expect(() => computeLosses([])).toThrow('terms must be an array of 1 to');
  });
});
