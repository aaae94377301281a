// The byte offsets in a kernel's one parameter, as pack_parameters in native/launch.cu lays it out.

/** It begins with these, in 32 bits each. All that follows has 64. */
export const EXTENT = ['lanes', 'steps', 'rows', 'firstRow', 'rowsPerLane', 'rowsPerStep'] as const;

/**
 * The address of the earliest fault's key, the address of the flag that says there is one, and this task's
 * site.
 */
export const FAULTS_OFFSET: number = 4 * EXTENT.length;

/** The address of the counter that blocks take their tickets from. */
export const TICKETS_OFFSET: number = FAULTS_OFFSET + 24;

/** A binding's address. Its strides are constants of the program. */
export const bindingOffset = (position: number): number => TICKETS_OFFSET + 8 + 8 * position;

export const numberOffset = (bindings: number, position: number): number =>
  bindingOffset(bindings) + 8 * position;
