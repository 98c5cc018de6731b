import { Readable } from 'node:stream'
import t from 'tap'
import { fingerprintOf } from '../../plugins/dedupe/fingerprint.js'

t.test('values that differ have different fingerprints', async (t) => {
  const values = [
    undefined, null, 'null', 1, '1', '', [], {}, [[]], [1, 2], [2, 1], [12], [[1], 2], [1, [2]], ['a', 1],
    { a: 1 }, { a: { b: 1 } }, { a: {}, b: 1 },
    '\ud800', '\ud801', Buffer.from('a'), Buffer.from('b'), new Date(1), new Date(2),
    new Map([[1, 2]]), new Map([[1, 3]]), JSON.parse('{"__proto__":1}')
  ]
  const prints = new Set(values.map((value) => fingerprintOf(value)))
  t.same([prints.size, prints.has(undefined)], [values.length, false])
})

t.test('any depth has a fingerprint, and so has a value that appears twice', async (t) => {
  const twice = { a: 1 }
  t.type(fingerprintOf(JSON.parse('['.repeat(200_000) + ']'.repeat(200_000))), 'string')
  t.equal(fingerprintOf([twice, twice]), fingerprintOf([{ a: 1 }, { a: 1 }]))
})

t.test('a value has the fingerprint that is stored for it', async (t) => {
  const value = {
    name: 'Zoë 😀',
    n: [0, -0, 12, -3, 1.5, 2 ** 31, null, true],
    b: Buffer.from('a'),
    lone: '\ud800',
    long: 'é'.repeat(70_000),
    many: Array.from({ length: 30_000 }, (_, i) => `é${i}`),
    at: new Date(1)
  }
  t.equal(fingerprintOf(value), 'uhuLj7GgL6eDY9r1zGRN8uja3XzkvuopX_6sZGekZCQ')
})

t.test('what cannot be seen whole has none', async (t) => {
  const cycle: unknown[] = []
  cycle.push({ cycle })
  const disguised = { toJSON: () => ({ disguised }) }
  const ring = Array.from({ length: 1000 }, () => ({}))
  ring.forEach((link, i) => Object.assign(link, { next: ring[(i + 1) % ring.length] }))
  for (const value of [cycle, disguised, ring, { file: Readable.from([]) }, new Blob(['a']), { read: () => 1 }])
    t.equal(fingerprintOf(value), undefined)
})
