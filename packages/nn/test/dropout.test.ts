import { join } from 'node:path';
import { fill, loadState, openDevice, saveState, snapshotState } from '@warpline/cuda-core';
import { AdamW, dense, dropout, Network, sequential, TargetUpdate } from '@warpline/nn';
import { describeRuns, expectClose, expectSame, seeded, temporaryFolder } from '@warpline/testing';
import { expect, it } from 'vitest';

// With an input of ones, the output is the mask times its scale.
function masksOf(device, shape, options = {}, bindOptions = {}) {
  const layers = sequential(dropout(0.25, { name: 'first' }), dropout(0.25));
  const net = new Network(device, layers, { inputs: shape.at(-1), seed: 4, ...options });
  const input = device.tensor('f32', shape);
  fill(input, 1);
  return { net, pass: net.bind(input, { keep: ['first'], ...bindOptions }) };
}

const keptShare = (values) => values.filter((value) => value !== 0).length / values.length;

describeRuns('dropout', (device, run) => {
  const draw = (pass) => {
    run(() => pass.forward());
    return pass.output.readSync();
  };

  it.each([[[40, 260]], [[1501, 7]]])(
    'draws what the CPU draws for %j, independently in each layer and call',
    (shape) => {
      using cpu = openDevice('cpu');
      const [{ pass }, { pass: onCpu }] = [device, cpu].map((where) => masksOf(where, shape));
      const [first, second] = [0, 1].map(() => {
        onCpu.forward();
        const output = draw(pass);
        expectSame(output, onCpu.output.readSync());
        return output;
      });
      const once = pass.activations.first.readSync();
      expect(new Set(once)).toEqual(new Set([0, Math.fround(4 / 3)]));
      const shares = [once, first, first.map((value, index) => value * second[index])].map(keptShare);
      expectClose(shares, [0.75, 0.75 ** 2, 0.75 ** 4], { absolute: 0.02 });
    },
  );

  it('draws the same for a view as for a whole tensor', () => {
    const [{ net }, { pass }] = [0, 1].map(() => masksOf(device, [7, 3]));
    const [input, output] = [0, 1].map(() => device.tensor('f32', [7, 6]).columns(1, 4));
    fill(input, 1);
    expectSame(draw(net.bind(input, { output })), draw(pass));
  });

  it("uses its own pass's mask in the backward pass", () => {
    const { net, pass } = masksOf(device, [9, 6], {}, { inputGrad: true, backwardBatch: 5 });
    const other = net.bind(pass.input);
    fill(pass.outputGrad, 1);
    run(() => {
      pass.forward();
      other.forward();
      pass.backward();
    }, 2);
    expectSame(pass.inputGrad.readSync(), pass.output.rows(0, 5).readSync());
  });

  it('gives each member the masks of its seed', () => {
    const all = draw(masksOf(device, [5, 6], { members: 2 }).pass);
    expectSame(
      all,
      [4, 5].flatMap((seed) => [...draw(masksOf(device, [5, 6], { seed }).pass)]),
    );
  });

  it('continues from a restored state, in a network, a clone and a member', () => {
    const { net, pass } = masksOf(device, [5, 6], { members: 2 });
    const clone = net.clone();
    for (const [saved, used] of [
      [net, net],
      [clone, clone],
      [net, net.member(1)],
    ]) {
      const bound = used.bind(pass.input);
      draw(bound);
      const snapshot = snapshotState(saved);
      const expected = draw(bound);
      snapshot.restore();
      expectSame(draw(bound), expected);
    }
  });

  it('gives each clone and lone member masks of its own, which the CPU repeats', () => {
    using cpu = openDevice('cpu');
    const [passes, onCpu] = [device, cpu].map((where) => {
      const { net, pass } = masksOf(where, [8, 8], { members: 2 });
      const clone = net.clone();
      const ofMember = [net.member(1), net.member(1).clone(), net.member(1).clone()];
      return [net, clone, net.clone(), clone.clone(), ...ofMember].map((each) => each.bind(pass.input));
    });
    const outputs = passes.map(draw);
    for (const [index, pass] of onCpu.entries()) {
      pass.forward();
      expectSame(outputs[index], pass.output.readSync());
    }
    const masks = outputs
      .flatMap((output) => [output.slice(0, 64), output.slice(64)].map(String))
      .filter(Boolean);
    expect(new Set(masks).size).toBe(11);
  });

  it("derives a clone's masks from each member's seed", () => {
    const ofClone = (options) => {
      const { net, pass } = masksOf(device, [5, 6], options);
      return [...draw(net.clone().bind(pass.input))];
    };
    expectSame(ofClone({ members: 2 }), [...ofClone({ seed: 4 }), ...ofClone({ seed: 5 })]);
  });

  it("keeps a target's masks through copies and updates", () => {
    const layers = sequential(dense(64), dropout(0.5));
    const input = device.from(new Float32Array([1]), [1, 1]);
    const [net, twin] = [0, 1].map(() => new Network(device, layers, { inputs: 1, seed: 1 }));
    const [target, untouched] = [net.clone(), twin.clone()];
    draw(net.bind(input));
    target.copyFrom(net);
    new TargetUpdate(net, { network: target }).step();
    new AdamW(net, { learningRate: 0, target: { network: target } }).step();
    expectSame(draw(target.bind(input)), draw(untouched.bind(input)));
  });

  it("leaves the other members' masks alone when one is loaded or run", async () => {
    const [used, untouched] = [0, 1].map(() => masksOf(device, [5, 6], { members: 2 }));
    const lone = masksOf(device, [5, 6], { seed: 9 });
    const path = join(temporaryFolder(), 'lone.safetensors');
    for (const { pass } of [used, used, untouched, untouched, lone]) draw(pass);
    await saveState(path, lone.net);
    await loadState(path, used.net.member(1));
    expectSame(draw(used.net.member(1).bind(lone.pass.input)), draw(lone.pass));
    expectSame(draw(used.pass).slice(0, 30), draw(untouched.pass).slice(0, 30));
  });

  it.each([{ training: false }, { newestOnly: true }])('is absent from a pass with %o', (options) => {
    const [a, b, drop] = [dense(5, { activation: 'tanh' }), dense(2), dropout(0.5)];
    const input = device.from(seeded(1).floats(24), [2, 4, 3]);
    const [withIt, without] = [sequential(drop, a, drop, b, drop), sequential(a, b)].map((layers) =>
      draw(new Network(device, layers, { inputs: 3, seed: 1, precision: 'f32' }).bind(input, options)),
    );
    expectClose(withIt, without);
  });
});
