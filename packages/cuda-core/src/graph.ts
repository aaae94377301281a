import { setImmediate, setTimeout } from 'node:timers/promises';
import { expectBoolean, expectInteger, expectOptions, refuse } from './checks.ts';
import type { Device } from './device.ts';
import { ArgumentError } from './errors.ts';
import { type Handle, native } from './native.ts';
import { Resource } from './resource.ts';

/** Captured work. It keeps alive all the memory that it touches. */
export class Graph extends Resource {
  /** The device that it launches on. */
  readonly device: Device;
  readonly #handle: Handle;

  /** @internal */
  constructor(device: Device, handle: Handle) {
    super();
    this.device = device;
    this.#handle = handle;
  }

  /** Enqueues `count` runs and returns at once. They equal making the captured calls `count` times. */
  launch(count = 1): void {
    native.launch(this.device.handle, this.#handle, expectInteger('launch: count', count, { min: 0 }));
  }

  /**
   * Inside `capture` or `fork`, records this graph's operations again, far sooner than their calls would. With
   * `forks: false`, the branches of its forks run one after another.
   */
  embed(options: { readonly forks?: boolean } = {}): void {
    const { forks = true } = expectOptions('embed: options', options, ['forks']);
    native.embed(this.device.handle, this.#handle, expectBoolean('embed: forks', forks));
  }

  /** Drops the runs that have not been handed to the device. None is left half done. */
  cancel(): void {
    native.cancel(this.device.handle, this.#handle);
  }

  /** How many runs have been handed to the device. After a `synchronize()`, how many are done. */
  get launches(): number {
    return native.launches(this.device.handle, this.#handle);
  }

  /** The names of the captured operations, in the order of their calls. */
  get operations(): string[] {
    return native.operations(this.device.handle, this.#handle);
  }

  override dispose(): void {
    native.disposeGraph(this.device.handle, this.#handle);
    super.dispose();
  }
}

const BUSY_POLL_MILLISECONDS = 2;

/** A point in a device's stream, to wait for without waiting for later work, or to time from. */
export class DeviceEvent extends Resource {
  /** The device that recorded it. */
  readonly device: Device;
  readonly #handle: Handle;

  /** @internal */
  constructor(device: Device, handle: Handle) {
    super();
    this.device = device;
    this.#handle = handle;
  }

  /** Whether all the work before it is done. */
  get reached(): boolean {
    return native.eventReached(this.device.handle, this.#handle);
  }

  /** Resolves once it is reached. Faults stay for the next read or `synchronize()`. */
  async wait(): Promise<void> {
    // Polled, because a wait in the device's queue would stand behind later work.
    const start = performance.now();
    while (!this.reached)
      await (performance.now() - start < BUSY_POLL_MILLISECONDS ? setImmediate() : setTimeout(1));
  }

  /** The time on the device from `start` to this event. Both must have been reached. */
  microsecondsSince(start: DeviceEvent): number {
    if (!(start instanceof DeviceEvent)) refuse('microsecondsSince: start', 'an event', start);
    if (start.device !== this.device) {
      throw new ArgumentError('microsecondsSince: the events are on different devices');
    }
    return native.microsecondsBetween(this.device.handle, start.#handle, this.#handle);
  }

  override dispose(): void {
    native.disposeEvent(this.device.handle, this.#handle);
    super.dispose();
  }
}
