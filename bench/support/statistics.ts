/** The value below which this share of `values` lies, interpolated between neighbours. */
export function quantile (values: readonly number[], share: number): number {
  const sorted = values.toSorted((a, b) => a - b)
  const rank = (sorted.length - 1) * share
  const [below, above] = [sorted[Math.floor(rank)], sorted[Math.ceil(rank)]]
  if (below === undefined || above === undefined)
    throw new RangeError('A quantile needs at least one value, and a share from 0 to 1')
  return below + (above - below) * (rank % 1)
}

export function median (values: readonly number[]): number {
  return quantile(values, 0.5)
}

/** Half the width of the middle half of `values`, as a share of their median. */
export function spread (values: readonly number[]): number {
  return (quantile(values, 0.75) - quantile(values, 0.25)) / 2 / median(values)
}
