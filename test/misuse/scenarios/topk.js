function select({ use, device, core, library }, rows, length, k) {
  const scores = device.tensor('f32', [rows, length]);
  new core.Random(device).normal(scores);
  const mask = device.tensor('u8', [rows, length]);
  const [indices, values] = [device.tensor('i32', [rows, k]), device.tensor('f32', [rows, k])];
  use(library.topk, scores, k, { mask, indices, values, sorted: true });
  use(library.topk, scores, k, { mask });
}

export const shortRows = (world) => select(world, 5, 40, 7);
export const longRows = (world) => select(world, 2, 3000, 50);

export function kWinners({ use, device, core, library }) {
  const layer = use(library.KWinners, device, {
    units: 12,
    k: 3,
    boostStrength: 1,
    period: 10,
    trackDuty: true,
  });
  const [input, output, outputGrad, inputGrad] = [0, 1, 2, 3].map(() =>
    device.tensor('f32', [5, layer.units]),
  );
  new core.Random(device).uniform(input);
  use(layer, 'forward', { input, output, training: true });
  use(layer, 'backward', { output, outputGrad, inputGrad });
  use(layer, 'clone');
  use(layer, 'state');
  use(layer, 'settings');
}
