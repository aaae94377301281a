import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { Worker } from 'node:worker_threads';
import { type Device, type DeviceChoice, DeviceError, openDevice, Resource } from '@warpline/cuda-core';
import { LEFT_OUT_REASONS, printable, type Survey, survey, syntheticMarket } from '@warpline/order-book';
import { type Config, warmupRows } from '../config/schema.ts';
import { DraftStore } from '../dataset/draft-store.ts';
import { loadSnapshots } from '../dataset/load.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import { UsageError } from '../errors.ts';
import type { FeatureSet } from '../features/feature-set.ts';
import { count, plural } from '../format.ts';
import { hasRoom, requireRoom, requireRoomForModel, type Task } from '../train/memory.ts';
import { deviceName } from './inputs.ts';
import { skipOwnFiles, withoutOwnFiles } from './own-files.ts';
import type { Session } from './session.ts';
import { warmUpKernels } from './warm-up.ts';

const MAX_NAMED = 5;

/** Starts the GPU's driver on another thread, so that opening the device is then quick. Any failure shows at that point. */
async function startDriver(choice: string): Promise<void> {
  const worker = new Worker(new URL('./driver-worker.js', import.meta.url), {
    workerData: choice,
    execArgv: [],
  });
  await once(worker, 'exit').catch(() => {});
}

function openChosenDevice(config: Config, task: Task): Device {
  let device: Device | undefined;
  try {
    device = openDevice(config.device as DeviceChoice);
    requireRoomForModel(device, config, task);
    return device;
  } catch (error) {
    device?.dispose();
    if (!(error instanceof DeviceError)) throw error;
    throw new UsageError(`${error.message}.\nThe flag is --device, and "warpline doctor" tells more.`);
  }
}

function sayFew(
  progress: Session['progress'],
  verb: string,
  items: readonly { name: string; reason: string }[],
): void {
  for (const { name, reason } of items.slice(0, MAX_NAMED))
    progress.say(`${verb} ${printable(name)}: ${reason}`);
  if (items.length > MAX_NAMED)
    progress.say(`${verb} ${items.length - MAX_NAMED} more: "warpline inspect --json" lists all`);
}

function describeSurvey(found: Survey, { synthetic }: Config['data'], progress: Session['progress']): void {
  const source = synthetic ? `a synthetic market (${synthetic})` : plural(found.files.length, 'file');
  progress.say(
    `Found ${plural(found.snapshots, 'snapshot')} of ${plural(found.books.length, 'book')} in ${source}`,
  );
  if (found.trades.length > 0) {
    const total = (key: 'rows' | 'merged'): number => found.trades.reduce((sum, file) => sum + file[key], 0);
    progress.say(`Merged ${count(total('merged'))} of ${plural(total('rows'), 'trade')} into them`);
  }
  sayFew(progress, 'Skipped', found.skipped);
  sayFew(
    progress,
    'Left out',
    found.leftOut.map(({ name, reason }) => ({ name, reason: LEFT_OUT_REASONS[reason] })),
  );
  for (const warning of found.warnings.slice(0, MAX_NAMED)) progress.say(`Warning: ${warning}`);
  if (found.warnings.length > MAX_NAMED)
    progress.say(
      `${plural(found.warnings.length - MAX_NAMED, 'more warning')}: "warpline inspect --json" lists all`,
    );
}

/**
 * A command's device and data. The device opens while the files are read, and both start at once. A command awaits
 * `device`, `survey` and `load` in that order, and can make its own checks between them.
 */
export class DataInput extends Resource {
  readonly #driver: Promise<void> | undefined;
  readonly #found: Promise<Survey>;
  readonly #drafts: DraftStore;
  readonly #cancellation = new AbortController();
  #device: Device | undefined;
  #isDescribed = false;

  constructor(
    private readonly config: Config,
    private readonly featureSet: FeatureSet,
    private readonly task: Task,
    private readonly session: Session,
  ) {
    super();
    if (config.device !== 'cpu' && existsSync('/dev/nvidiactl')) {
      this.#driver = startDriver(config.device);
      if (task === 'train')
        warmUpKernels(config.device, this.#driver, this.#cancellation.signal).catch(() => {});
    }
    this.#drafts = this.own(new DraftStore(() => this.#open(), featureSet.extraColumns.length));
    this.#found = this.#read();
    // `survey` throws it, unless the command fails sooner.
    this.#found.catch(() => {});
  }

  /** The device that the config names, once the model is known to fit on it. It is disposed of with this. */
  async device(): Promise<Device> {
    await this.#driver;
    return this.#open();
  }

  /** The data's books and series. */
  async survey(): Promise<Survey> {
    await this.device();
    const found = await this.#found;
    if (!this.#isDescribed) describeSurvey(found, this.config.data, this.session.progress);
    this.#isDescribed = true;
    return found;
  }

  /**
   * Loads the data onto the device, which owns it from then on. Data that does not fit is refused first. A later call,
   * with other features of the same columns, reads the files again.
   */
  async load(featureSet: FeatureSet = this.featureSet, config: Config = this.config): Promise<Snapshots> {
    const { progress, signal } = this.session;
    const [found, device, drafts] = [await this.survey(), await this.device(), this.#drafts];
    drafts.flush();
    if (!hasRoom(device, found, featureSet, config, this.task)) {
      drafts.dispose();
      await device.synchronize();
    }
    requireRoom(device, found, featureSet, config, this.task);
    const options = { drafts, signal, onProgress: progress.reading };
    const snapshots = await loadSnapshots(device, found, config, featureSet, options);
    progress.say(`Loaded onto ${deviceName(device)}`);
    for (const column of snapshots.roundedColumns) {
      progress.say(
        `Warning: the column ${printable(column)} has values above 16,777,216, and keeps only 7 digits of them. Put its differences in the table, if they matter`,
      );
    }
    return snapshots;
  }

  override dispose(): void {
    this.#cancellation.abort();
    super.dispose();
  }

  #open(): Device {
    this.#device ??= this.own(openChosenDevice(this.config, this.task));
    return this.#device;
  }

  async #read(): Promise<Survey> {
    const { config, session } = this;
    const { files, synthetic, syntheticRows, syntheticSeed = config.seed, symbols, from, to } = config.data;
    const signal = AbortSignal.any([session.signal, this.#cancellation.signal]);
    const inputs = synthetic
      ? [syntheticMarket({ kind: synthetic, seed: syntheticSeed, rows: syntheticRows })]
      : await withoutOwnFiles(files);
    return await survey(inputs, {
      symbols: symbols.length > 0 ? symbols : undefined,
      from,
      to,
      table: config.table,
      pauseMinutes: config.data.pauseMinutes,
      minSeriesSnapshots: config.data.warmup + 1,
      openingSnapshots: warmupRows(config) + 1,
      extraColumns: this.featureSet.extraColumns,
      skip: skipOwnFiles,
      signal,
      onProgress: (reading) => signal.aborted || session.progress.reading(reading),
      onDraft: this.#drafts.add,
    });
  }
}
