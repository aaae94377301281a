// Finding the models that a path stands for.
import { readdir, stat } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { differences } from '../config/compare.ts';
import { UsageError } from '../errors.ts';
import type { ModelFile } from '../evaluate/evaluation.ts';
import { resumeCommand } from '../format.ts';
import { type ModelInfo, readModelInfo } from '../model/file.ts';
import { unlessMissing } from './files.ts';
import { CHECKPOINT_FILE, RunFolder } from './folder.ts';
import { damaged } from './records.ts';
import { resolveSweep } from './sweep-folder.ts';

/** A resumed run can hold models of two formats, whose fingerprints of the same data differ. */
function isSameRun(a: ModelInfo, b: ModelInfo): boolean {
  return (
    (a.format !== b.format || a.fingerprint === b.fingerprint) && differences(a.config, b.config).length === 0
  );
}

/** The models in a folder and below it, by fold and seed. They must come from one run. */
export async function findModels(folder: string): Promise<ModelFile[]> {
  const isFolder = (await unlessMissing(stat(folder), undefined))?.isDirectory();
  const names = isFolder ? await readdir(folder, { recursive: true }) : [];
  const models: ModelFile[] = [];
  for (const name of names.filter(
    (each) => each.endsWith('.safetensors') && basename(each) !== CHECKPOINT_FILE,
  )) {
    const path = join(folder, name);
    models.push({ path, info: await readModelInfo(path) });
  }
  if (models.length === 0) {
    const cause = isFolder ? 'holds no model' : 'is not a folder';
    throw new UsageError(`${folder} ${cause}. Give the folder that "warpline train --out" wrote.`);
  }
  const [first] = models.sort((a, b) => a.info.fold - b.info.fold || a.info.seed - b.info.seed);
  const other = models.find(({ info }) => !isSameRun(first.info, info));
  if (other !== undefined) {
    throw new UsageError(
      `${first.path} and ${other.path} are from different runs. Give the folder of one run.`,
    );
  }
  return models;
}

/**
 * The models to forecast with, by fold and seed: a model file's own, those that a run's verdict judged, or all in any
 * other folder. A sweep stands for its best run.
 */
export async function findJudgedModels(given: string): Promise<ModelFile[]> {
  const path = await resolveSweep(given);
  if (!(await unlessMissing(stat(path), undefined))?.isDirectory())
    return [{ path, info: await readModelInfo(path) }];
  const folder = new RunFolder(path);
  const manifest = await folder.manifest();
  if (manifest === undefined) return findModels(path);
  const models: ModelFile[] = [];
  for (const { fold, seed, weightsSha256 } of (await folder.results(manifest)).flatMap(
    (fold) => fold.models,
  )) {
    const { model } = folder.trial(fold, seed);
    const info = await readModelInfo(model);
    if (info.weightsSha256 !== weightsSha256) throw damaged(model);
    models.push({ path: model, info });
  }
  if (models.length > 0) return models;
  throw new UsageError(
    `No fold in ${folder.path} is finished. Go on with ${resumeCommand('train', folder.path, manifest)}, or name one model file.`,
  );
}
