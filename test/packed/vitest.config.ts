import { defineConfig } from 'vitest/config';

// Checks the output of `pnpm pack:all`, installed outside the checkout.
export default defineConfig({
  test: { include: ['test/packed/*.check.ts'], testTimeout: 3_600_000, hookTimeout: 600_000 },
});
