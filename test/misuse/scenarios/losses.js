function termsOn(device) {
  const halves = (...shape) => device.from(new Float32Array(shape.reduce((a, b) => a * b)).fill(0.5), shape);
  const classes = () => device.from(Int32Array.of(0, 1, 2, 3, 0, 1));
  const common = () => ({
    gradient: halves(6, 4),
    accumulate: true,
    loss: halves(1),
    weight: 2,
    sampleWeights: halves(6),
  });
  return {
    binaryCrossEntropy: {
      ...common(),
      logits: halves(6, 4),
      labels: halves(6, 4),
      positiveWeights: halves(4),
      meanOver: 'labelled',
    },
    softmaxCrossEntropy: { ...common(), logits: halves(6, 4), labels: classes(), weight: halves(1) },
    huber: { ...common(), predictions: halves(6, 4), targets: halves(6, 4), delta: 1, maskNaN: true },
    smoothness: {
      gradient: halves(5, 6, 4),
      loss: halves(1),
      logits: halves(5, 6, 4),
      lambda: halves(4),
      raw: halves(4),
      layout: 'time-major',
    },
    doubleDqn: {
      ...common(),
      q: halves(6, 4),
      nextQ: halves(6, 4),
      nextTargetQ: halves(6, 4),
      actions: classes(),
      rewards: halves(6),
      discounts: halves(6),
      tdErrors: halves(6),
      delta: 1,
    },
  };
}

export function eachAlone({ use, device, library }) {
  for (const [kind, options] of Object.entries(termsOn(device))) use(library[kind], options);
}

export function together({ use, device, library }) {
  const terms = termsOn(device);
  const list = ['smoothness', 'softmaxCrossEntropy'].map((kind) => ({ kind, ...terms[kind] }));
  use(library.computeLosses, list, { total: device.tensor('f32', [1]) });
}

export function regimes({ use, device, library }) {
  const [regimes, output, ranging] = [[6, 3], [6], [1]].map((shape) => device.tensor('f32', shape));
  use(library.regimeWeights, { regimes, trending: 2, ranging, volatile: 1, output });
}
