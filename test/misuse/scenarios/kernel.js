function floats({ device, core }, ...shapes) {
  const random = new core.Random(device, 1);
  const tensors = shapes.map((shape) => device.tensor('f32', shape));
  for (const tensor of tensors) random.uniform(tensor);
  return [random, ...tensors];
}

const lookUp = ({ x, table, scale }, random) => ({
  y: x.map((value) => scale * table[Math.floor(value * 40)] + random.uniform()),
});

export function rows(world) {
  const { use, library } = world;
  const [random, x, y, table, tableGradient] = floats(world, [5, 2], [5, 2], [40], [40]);
  const kernel = use(library.rowwise, lookUp, { name: 'lookUp', precision: 'f32', scope: { Math } });
  const inputs = { x, table: use(library.whole, table), scale: use(library.stopGradient, 2) };
  use(kernel, inputs, { y }, { random });
  use(kernel.backward, inputs, { y }, { table: tableGradient }, { random });
}

export function loss(world) {
  const [, x, gradient, total] = floats(world, [300], [300], []);
  const squares = world.use(world.library.rowLoss, (row) => row.x ** 2, { reduction: 'sum' });
  world.use(squares, { x }, { loss: total, gradients: { x: gradient } });
}

export function scan(world) {
  const [, x, y, sum] = floats(world, [4, 3], [4, 3], [3]);
  const step = (state, row) => ({ state: { sum: state.sum + row.x }, y: state.sum });
  const running = world.use(world.library.scan, step, { axes: ['time', 'rows'], reverse: true });
  world.use(running, { x }, { y }, { state: { sum } });
}

export function layer(world) {
  const [, input, output, inputGrad, gain, gainGradient] = floats(world, [2, 3], [2, 3], [2, 3], [], []);
  const options = { elementwise: true, outputs: 3, parameters: () => ({ gain: { shape: [] } }) };
  const scaling = world.use(world.library.rowLayer, (row) => ({ output: row.gain * row.input }), options);
  const pass = { input, output, weights: { gain }, training: true };
  world.use(scaling, 'forward', pass);
  world.use(scaling, 'backward', {
    ...pass,
    outputGrad: output,
    inputGrad,
    gradients: { gain: gainGradient },
  });
}

export function members(world) {
  const [, x, gradient, total, picked] = floats(world, [2, 300], [2, 300], [2], [2, 5]);
  const squares = world.use(world.library.rowLoss, (row) => row.x ** 2, { members: true });
  world.use(squares, { x }, { loss: total, gradients: { x: gradient } });
  world.use(
    world.library.gather,
    { x },
    world.device.tensor('i32', [2, 5]),
    { x: picked },
    { members: true },
  );
}

export function stacks(world) {
  const [, x, gradient] = floats(world, [2, 5, 1], [2, 5, 1]);
  const lowest = world.library.rowLoss((row) => Math.min(...row.x));
  world.use(lowest, { x: world.use(world.library.stacked, x) }, { gradients: { x: gradient } });
}
