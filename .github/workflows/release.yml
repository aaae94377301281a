# With changesets waiting on main, opens a pull request that sets versions and changelogs.
# Once that is merged, publishes the packages. Both happen only if the release check passes.
name: Release

on:
  push:
    branches: [main]

concurrency: release

permissions:
  contents: write
  pull-requests: write
  # For trusted publishing: npm checks which workflow is running, and needs no stored token.
  id-token: write

jobs:
  release:
    runs-on: ubuntu-latest
    # Ubuntu 22.04 is the oldest system that the binaries must load on.
    container: nvidia/cuda:13.0.0-devel-ubuntu22.04
    env:
      WARPLINE_ARCHITECTURES: all
      CC: gcc-12
      CXX: g++-12
      CUDAHOSTCXX: g++-12
    steps:
      - name: Install the toolchain
        run: apt-get update && apt-get install -y --no-install-recommends bzip2 ca-certificates cmake curl g++-12 git make
      - uses: actions/checkout@v4
      - name: Trust the checkout
        run: git config --global --add safe.directory '*'
      - uses: pnpm/action-setup@v4
      - uses: actions/setup-node@v4
        with:
          # Trusted publishing needs npm 11.5.1 or later, which comes with this version.
          node-version: 24.16
      - uses: mamba-org/setup-micromamba@v2
      - run: bash .ci/release-check
      - uses: changesets/action@v1
        with:
          publish: bash tools/scripts/publish.sh
        env:
          GITHUB_TOKEN: ${{ secrets.GITHUB_TOKEN }}
