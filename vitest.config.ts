import { configDefaults, defineConfig } from 'vitest/config';

export default defineConfig({
  esbuild: { target: 'node20' },
  test: {
    include: ['{packages,apps,tools}/*/test/**/*.test.ts', '{examples/,bench/,}test/**/*.test.ts'],
    // A bundle has no package manager, network or compiler to install with.
    exclude: [...configDefaults.exclude, ...(process.env.WARPLINE_BUNDLED ? ['**/*.install.test.ts'] : [])],
    // Tests load the built packages as users do, untouched by vite.
    server: { deps: { external: [/\/dist\//] } },
    execArgv: ['--expose-gc'],
    // The default leaves one core idle.
    maxWorkers: '100%',
    // These limits catch hangs. Speed belongs in the benchmarks.
    testTimeout: 300_000,
    hookTimeout: 300_000,
  },
});
