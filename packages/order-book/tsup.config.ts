import { defineConfig } from 'tsup';
import shared from '../../tsup.config.ts';

// V8 folds a module's constants into the loops over rows, which makes them a quarter faster. It cannot if they are
// imported from another chunk, or declared with `var`, as the bundler has them.
export default defineConfig({
  ...shared,
  entry: [
    'src/index.ts',
    'src/cell-worker.ts',
    'src/file-worker.ts',
    'src/parquet-worker.ts',
    'src/pipeline-worker.ts',
  ],
  clean: true,
  splitting: false,
  plugins: [
    {
      name: 'keep-constants',
      renderChunk: (code) => ({ code: code.replace(/^var (?=[A-Z]\w* = )/gm, 'const ') }),
    },
  ],
});
