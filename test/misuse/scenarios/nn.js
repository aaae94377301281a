export function training({ use, device, core, library }) {
  const first = use(library.dense, 8, { activation: 'relu', bias: true, name: 'first' });
  const filter = use(library.residual, use(library.causalFilter, 3, { name: 'filter' }));
  const layers = use(library.sequential, first, filter, library.dense(2));
  const network = use(library.Network, device, layers, { inputs: 4, seed: 1, precision: 'tf32' });
  const input = device.tensor('f32', [3, 5, network.inputs]);
  new core.Random(device).normal(input);
  const output = device.tensor('f32', [3, 5, 2]);
  const pass = use(network, 'bind', input, {
    training: true,
    keep: ['first'],
    backwardBatch: 2,
    inputGrad: true,
    output,
  });
  use(pass, 'forward');
  use(pass, 'backward');
  use(network, 'bind', input, { training: false, newestOnly: true }).forward();
  use(library.newest, input);
  use(network, 'state');
  use(network, 'settings');
}

export function members({ use, device, library }) {
  const layers = library.sequential(
    use(library.dense, 4, { initialScale: 0.5 }),
    use(library.layerNorm, { activation: 'gelu', epsilon: 1e-5, name: 'norm' }),
    use(library.dropout, 0.5, { name: 'drop' }),
  );
  const network = use(library.Network, device, layers, { inputs: 3, members: 2, seed: [1, 2] });
  const steps = use(library.perMember, device.tensor('f32', [2, 3, 5, 3]));
  use(steps, 'rows', 1, 3);
  const pass = use(network, 'bind', use(steps, 'at', 1), { inputGrad: true, accumulate: true });
  use(network, 'zeroGradients');
  for (const method of ['forward', 'backward', 'backwardInput']) use(pass, method);
  use(network, 'member', 1);
  const variable = use(library.Variable, device, [1], { value: 1, members: 2 });
  use(variable, 'state');
  const models = [network, { model: variable, learningRate: [0.1, 0.2], weightDecay: 0 }];
  use(use(library.AdamW, models, { clipNorm: [1, 2] }), 'step');
}

export async function pytorchWeights({ use, device, library }) {
  const network = new library.Network(device, library.dense(2), { inputs: 3 });
  const options = { names: { layer0: 'head' }, prefix: 'actor.' };
  await library.savePyTorchWeights('actor.safetensors', network, options);
  await use(library.loadPyTorchWeights, 'actor.safetensors', network, options);
  await use(library.savePyTorchWeights, 'copy.safetensors', network, options);
}

export function customLayer({ use, device, core, library }) {
  const seen = device.tensor('u32', [1]);
  const layer = {
    name: 'own',
    selects: false,
    outputs: (inputs) => inputs,
    parameters: () => ({ gain: { shape: [1] } }),
    forward: ({ input, output }) => core.copy(input, output),
    backward: ({ outputGrad, inputGrad }) => core.copy(outputGrad, inputGrad),
    state: () => ({ seen }),
  };
  const network = use(library.Network, device, use(library.sequential, library.dense(4), layer), {
    inputs: 3,
  });
  const pass = use(network, 'bind', device.tensor('f32', [2, 3]));
  use(pass, 'forward');
  use(pass, 'backward');
  use(network, 'state');
  const clone = use(network, 'clone');
  use(use(clone, 'bind', pass.input), 'forward');
  use(use(library.TargetUpdate, network, { network: clone }), 'step');
}

export function optimizers({ use, device, library }) {
  const live = new library.Network(device, library.dense(3), { inputs: 4 });
  const network = use(live, 'clone');
  use(network, 'copyFrom', live);
  const adam = use(library.AdamW, live, {
    learningRate: { from: 0.1, to: 0, steps: 10, curve: 'cosine', warmup: 2 },
    weightDecay: 0.1,
    clipNorm: 1,
    beta1: 0.9,
    beta2: 0.99,
    epsilon: 1e-8,
    target: { network, rate: 0.5, every: 1, average: true },
  });
  for (const method of ['step', 'reset', 'state', 'settings']) use(adam, method);
  const [weights, gradients, learningRate] = [[7], [7], [1]].map((shape) => device.tensor('f32', shape));
  use(use(library.AdamW, { weights, gradients }, { learningRate }), 'step');
  const update = use(library.TargetUpdate, live, { network, rate: 1, every: 2 });
  use(update, 'step');
  use(update, 'state');
}

export function actionsAndHealth({ use, device, library }) {
  const [values, gaps, actions] = [
    device.tensor('f32', [5, 3]),
    device.tensor('f32', [5]),
    device.tensor('i32', [5]),
  ];
  const count = device.tensor('u32', [1]);
  use(library.argmax, values, actions, { gaps });
  const policy = use(library.EpsilonGreedy, device, { epsilon: 0.5, seed: 1 });
  use(policy, 'select', values, actions, { gaps });
  use(policy, 'state');
  use(library.countNonFinite, values, { count, mask: device.tensor('u8', [5, 3]) });
  use(library.countDead, values, { below: 1e-6, count, mask: device.tensor('u8', [3]) });
}
