/**
 * Returns its argument, which may be a number, an array or an object. In a kernel, no gradient flows back
 * through it.
 */
export function stopGradient<Value>(value: Value): Value {
  return value;
}
