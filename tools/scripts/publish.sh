#!/usr/bin/env bash
# Publishes the packages whose versions are new. The release workflow runs it.
set -euo pipefail

# Trusted publishing accepts a package only if its `repository` is the one whose workflow is running.
for folder in packages/* apps/*; do
  (cd "$folder" && npm pkg set repository.type=git "repository.directory=$folder" \
    "repository.url=git+$GITHUB_SERVER_URL/$GITHUB_REPOSITORY.git")
done
pnpm changeset publish
