import { type Bench, contest } from '../support/contest.js'
import { post } from '../support/http.js'
import { type Line, versus } from '../support/lines.js'
import { server, type Traffic } from '../support/server.js'

/** Fastify's default `bodyLimit` is a little more. */
const BYTES = 1_000_000

/** Joins parts with commas until they are as long as a body. */
function many (part: (index: number) => string): string {
  const parts: string[] = []
  for (let length = 0; length < BYTES;) length += (parts[parts.length] = part(parts.length)).length + 1
  return parts.join()
}

const scrambled = (index: number): number => Math.imul(index + 1, 0x9e3779b1) >>> 0

const SHAPES: Record<string, () => string> = {
  'one string': () => `"${'x'.repeat(BYTES)}"`,
  records: () => `[${many((i) => `{"sku":"item-${i}","quantity":${i % 9},"price":${i % 500}.95,"tags":["a","b"]}`)}]`,
  'one wide object': () => `{${many((i) => `"${scrambled(i).toString(36)}":${i % 100}`)}}`,
  'small integers': () => `[${many((i) => String(i % 100))}]`,
  'long decimals': () => `[${many((i) => String(scrambled(i) / 7e9))}]`,
  'empty objects': () => `[${many(() => '{}')}]`,
  'nested arrays': () => '['.repeat(BYTES / 2) + ']'.repeat(BYTES / 2),
  'nested objects': () => `${'{"a":'.repeat(BYTES / 6)}1${'}'.repeat(BYTES / 6)}`
}

export async function largeBodies (bench: Bench): Promise<Line[]> {
  const lines: Line[] = []
  for (const [shape, make] of Object.entries(SHAPES)) {
    const json = `{"amount":25,"data":${make()}}`
    const traffic: Traffic = {
      request: (index) => post('/pay', json, `x-user: ada\r\nidempotency-key: key-${index}\r\n`),
      expected: '"amount":25',
      connections: 2
    }
    const [ours, ...bare] = await contest(
      bench,
      server(bench, traffic, { library: 'dedupe' }, 'ours'),
      [server(bench, traffic, { library: 'bare' }, 'the route with no guard')],
      { warmUp: 1000, ms: 500, rounds: 6 }
    )
    lines.push(versus(`1 MB of JSON as ${shape}: µs of CPU`, 'CPU µs', ours, bare, { atMost: 2 }))
  }
  return lines
}
