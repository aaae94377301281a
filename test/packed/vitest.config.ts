import { defineConfig } from 'vitest/config';

// Checks the output of `pnpm pack:all`, installed outside the checkout. `--mode release` adds the slow checks.
export default defineConfig(({ mode }) => ({
  test: {
    include: ['test/packed/*.check.ts'],
    exclude: mode === 'release' ? [] : ['test/packed/release.check.ts'],
    testTimeout: 3_600_000,
    hookTimeout: 600_000,
  },
}));
