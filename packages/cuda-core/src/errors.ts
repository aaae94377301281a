/** The base of every error that Warpline throws on purpose. */
export class WarplineError extends Error {
  /** The name of the class. */
  override readonly name: string = 'WarplineError';
}

/** A wrong type, shape, dtype, device or value, seen at the call. Nothing was changed. */
export class ArgumentError extends WarplineError {
  /** The name of the class. */
  override readonly name: string = 'ArgumentError';
}

/** A use of something that has been disposed. */
export class DisposedError extends WarplineError {
  /** The name of the class. */
  override readonly name: string = 'DisposedError';
}

/** A wait, an allocation or host data inside `capture` or `fork`, or a race between the branches of a fork. */
export class CaptureError extends WarplineError {
  /** The name of the class. */
  override readonly name: string = 'CaptureError';
}

/** A bad value that only the device saw, reported by the next wait or read. The device stays usable. */
export class DeviceFault extends WarplineError {
  /** The name of the class. */
  override readonly name: string = 'DeviceFault';
}

/** An allocation that did not fit. The device stays usable. */
export class OutOfMemoryError extends WarplineError {
  /** The name of the class. */
  override readonly name: string = 'OutOfMemoryError';
}

/** A problem with the driver, the GPU or the installed binaries. */
export class DeviceError extends WarplineError {
  /** The name of the class. */
  override readonly name: string = 'DeviceError';
}

/** A state file that is damaged, or that belongs to something else. Nothing was changed. */
export class StateFileError extends WarplineError {
  /** The name of the class. */
  override readonly name: string = 'StateFileError';
}

// In the order of wl_status, after WL_OK.
const CLASS_OF_STATUS = [
  ArgumentError,
  DisposedError,
  CaptureError,
  DeviceFault,
  OutOfMemoryError,
  DeviceError,
];

const elementNames = new Map<string, (element: number) => string>();

/**
 * Lets a package put the element that an operation's fault reports into words, such as the name of a layer. If
 * `describe` returns an empty string, the message names no element.
 */
export function nameFaultElements(operation: string, describe: (element: number) => string): void {
  elementNames.set(operation, describe);
}

function withElementName(message: string): string {
  return message.replace(/^([\w.]+)(: .*) \(element (\d+)\)/, (whole, operation, cause, element) => {
    const name = elementNames.get(operation)?.(Number(element));
    return name === undefined ? whole : `${operation}${cause}${name && ` (${name})`}`;
  });
}

/** @internal Throws an addon's error as the class that its status names. */
export function rethrowAsClass(error: unknown): never {
  if (error instanceof Error && 'warplineStatus' in error) {
    throw new CLASS_OF_STATUS[Number(error.warplineStatus) - 1](withElementName(error.message));
  }
  throw error;
}
