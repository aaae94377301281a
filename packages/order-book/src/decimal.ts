/** A number's first 15 significant digits, which a double always holds, in whole units of 10^-decimals. */
export function decimalUnits(value: number, decimals: number): bigint {
  const [mantissa, exponent] = value.toExponential(14).split('e');
  const digits = BigInt(mantissa.replace('.', ''));
  const shift = Number(exponent) - 14 + decimals;
  return shift >= 0 ? digits * 10n ** BigInt(shift) : digits / 10n ** BigInt(-shift);
}

/** The double nearest to a whole number of units of 10^-decimals. */
export function fromDecimalUnits(units: bigint, decimals: number): number {
  return Number(`${units}e-${decimals}`);
}
