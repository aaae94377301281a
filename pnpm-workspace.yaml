packages:
  - apps/*
  - packages/*
  - tools/testing
  - examples

ignoredBuiltDependencies:
  - core-js
  - esbuild
  - zstd-napi
# Root tests, benchmarks and scripts import every package. They cannot be root dependencies, because npm reads
# the root when it installs from a git URL, and refuses "workspace:".
publicHoistPattern: ["@warpline/*"]
