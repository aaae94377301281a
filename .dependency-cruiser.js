// Each of the trainer's folders may import only from those before it. The files directly in src/ serve them all.
const TRAINER = '^apps/trainer/src';
const LAYERS = ['config', 'stats', 'dataset', 'model', 'evaluate', 'train', 'store', 'report', 'cli'];

const DEVICE = '^packages/cuda-core/src/device.ts';

const anyOf = (folders) => `${TRAINER}/(${folders.join('|')})/`;

export default {
  forbidden: [
    { name: 'no-cycles', from: {}, to: { circular: true, viaOnly: { pathNot: DEVICE } } },
    // A device makes tensors and graphs, whose types in turn name their device.
    {
      name: 'no-cycles-at-run-time',
      from: {},
      to: { circular: true, viaOnly: { dependencyTypesNot: ['type-only'] } },
    },
    ...LAYERS.map((layer, index) => ({
      name: `${layer}-imports-only-earlier-layers`,
      from: { path: anyOf([layer]) },
      to: { path: anyOf(['[^/]+']), pathNot: anyOf(LAYERS.slice(0, index + 1)) },
    })),
    {
      name: 'only-layers-import-layers',
      from: { path: TRAINER, pathNot: anyOf(LAYERS) },
      to: { path: anyOf(['[^/]+']) },
    },
  ].map((rule) => ({ ...rule, severity: 'error' })),
  options: {
    exclude: { path: '(^|/)(node_modules|dist|build|binaries)/' },
    tsPreCompilationDeps: true,
  },
};
