packages:
  - apps/*
  - packages/*
  - tools/testing
  - examples

ignoredBuiltDependencies:
  - core-js
  - esbuild
  - zstd-napi
