#!/usr/bin/env bash
# From a git URL npm can only install a repository's root. So the root builds the trainer and carries it.
set -euo pipefail
[[ ${npm_config_user_agent-} == npm/* ]] || exit 0

# npm's settings for the outer install must not reach the inner ones.
unset npm_config_user_agent npm_config_global npm_config_prefix npm_config_local_prefix npm_config_force
rm -rf node_modules package-lock.json
npx -y "$(node -p "require('./package.json').packageManager")" run pack:checkout
npm install --prefix installed --no-save --no-audit --no-fund ./tarballs/*.tgz
