import { readFileSync } from 'node:fs'

interface Row {
  fault: string
  topologies: string
  lost: string[]
}

const page = readFileSync(new URL('../../docs/reference/guarantees.md', import.meta.url), 'utf8').replaceAll('`', '')

const rows: Row[] = /^\| fault \|.*\n.*\n((?:\|.*\n)+)/m.exec(page)[1].trim().split('\n').map((line) => {
  const [, fault, topologies, , lost] = line.split('|').map((cell) => cell.trim())
  return { fault, topologies, lost: lost.split(', ').filter(Boolean) }
})

function covers ({ topologies }: Row, topology: string): boolean {
  if (topologies.startsWith('any')) return topologies !== `any but ${topology}`
  return topologies.split(', ').includes(topology)
}

/** The faults that docs/reference/guarantees.md lists for a topology, each with the promises that it may break. */
export function faultsOf (topology: string): Map<string, string[]> {
  return new Map(rows.filter((row) => covers(row, topology)).map(({ fault, lost }) => [fault, lost]))
}
