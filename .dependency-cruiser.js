// Each of the trainer's folders may import only from those before it. The files directly in src/ serve them all.
const TRAINER = '^apps/trainer/src';
const LAYERS = [
  'config',
  'stats',
  'features',
  'dataset',
  'model',
  'evaluate',
  'train',
  'store',
  'table',
  'predict',
  'live',
  'report',
  'cli',
];

// Types that are recursive by nature: a device and its tensors, and the nodes of the kernel compiler.
const RECURSIVE_TYPES = '^packages/(cuda-core/src/device.ts|kernel/src/)';
// JavaScript's statements, expressions and calls contain each other, so the files that evaluate them do too.
const RECURSIVE_CODE = '^packages/kernel/src/evaluator/';

const anyOf = (folders) => `${TRAINER}/(${folders.join('|')})/`;

export default {
  forbidden: [
    {
      name: 'no-cycles',
      from: { pathNot: RECURSIVE_CODE },
      to: { circular: true, viaOnly: { dependencyTypesNot: ['type-only'] } },
    },
    { name: 'no-cycles-of-types', from: {}, to: { circular: true, viaOnly: { pathNot: RECURSIVE_TYPES } } },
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
