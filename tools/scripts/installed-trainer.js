#!/usr/bin/env node
// The `warpline` command of an npm install from a git URL: see prepare-npm-install.sh.
import '../../installed/node_modules/@warpline/trainer/dist/cli.js';
