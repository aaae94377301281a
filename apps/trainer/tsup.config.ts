import { defineConfig } from 'tsup';

export default defineConfig([
  {
    entry: {
      cli: 'src/cli/main.ts',
      run: 'src/cli/run.ts',
      index: 'src/live/index.ts',
      'driver-worker': 'src/cli/driver-worker.ts',
      'table-worker': 'src/table/table-worker.ts',
    },
    dts: process.env.WARPLINE_SKIP_TYPES === undefined && { entry: { index: 'src/live/index.ts' } },
    format: 'esm',
    target: 'node20',
    clean: ['!page/**'],
    silent: true,
  },
  // What report.html runs and wears in the browser.
  {
    entry: ['page/charts.ts', 'page/report.css'],
    outDir: 'dist/page',
    format: 'iife',
    platform: 'browser',
    tsconfig: 'page/tsconfig.json',
    silent: true,
  },
]);
