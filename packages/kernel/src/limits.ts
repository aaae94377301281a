// The limits that README.md states.

/** Elements in one row of a tensor. */
export const MAX_ROW_ELEMENTS = 4096;
/** Elements in one row of a scan's state, which is kept in registers. */
export const MAX_STATE_ELEMENTS = 256;
/** Rows in one call, and elements in a whole tensor. Indices have 32 bits. */
export const MAX_INDEX: number = 2 ** 31 - 1;
/** Members in one call, which are the second axis of a GPU's grid. */
export const MAX_MEMBERS = 65_535;
/** Inputs, outputs and gradients of one call. Their addresses must fit in a kernel's 4 kB of parameters. */
export const MAX_ARGUMENTS = 100;
/** Elements in an array that a function makes or captures. */
export const MAX_ARRAY_LENGTH = 65_536;
/** Bytes per row for long arrays, and for the values that a gradient saves in loops. */
export const MAX_LOCAL_BYTES = 65_536;
/** Instructions in a program. */
export const MAX_INSTRUCTIONS = 50_000;
/** Iterations of all the loops of one row together. */
export const MAX_ITERATIONS: number = 2 ** 20;
/** Nested calls. */
export const MAX_CALL_DEPTH = 64;
/** Nested branches and loops. */
export const MAX_BLOCK_DEPTH = 200;
/** Syntax nodes that the evaluator visits for one program. This bounds the time that it takes. */
export const MAX_EVALUATION_STEPS = 1_000_000;
/** Values that a function and its helpers capture. */
export const MAX_CAPTURED_VALUES = 250_000;

/**
 * Arrays of up to this length are kept in registers, and loops of up to this many iterations are unrolled.
 */
export const SHORT_LENGTH = 32;
