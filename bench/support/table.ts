export const figure = (value: number): string =>
  value.toLocaleString('en', value >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 })

/** A Markdown table that also lines up in a terminal. The first `labels` columns are text, and the others figures. */
export function table (header: readonly string[], rows: readonly (readonly string[])[], labels = 1): string {
  const widths = header.map((title, i) => Math.max(3, title.length, ...rows.map((row) => row[i]?.length ?? 0)))
  const rule = widths.map((width, i) => i < labels ? '-'.repeat(width) : `${'-'.repeat(width - 1)}:`)
  return [header, rule, ...rows]
    .map(
      (row) => `| ${widths.map((width, i) => (row[i] ?? '')[i < labels ? 'padEnd' : 'padStart'](width)).join(' | ')} |`
    )
    .join('\n')
}
