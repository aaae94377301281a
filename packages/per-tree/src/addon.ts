import { type Addon, loadAddon } from '@warpline/cuda-core';

/** This package's native part. */
export const addon: Addon = loadAddon(import.meta.url);
