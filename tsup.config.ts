import { defineConfig } from 'tsup';

// Every library builds with this file. ESM only: a second format would load the core's classes twice.
export default defineConfig({
  entry: ['src/index.ts'],
  format: 'esm',
  target: 'node20',
  dts: process.env.WARPLINE_SKIP_TYPES === undefined,
  silent: true,
});
