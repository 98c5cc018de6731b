import tap from 'tap'
import { valueEnding, valueOf } from '../../core/dedupe/values.js'
import { code } from './helpers.js'

// Outcomes outlive deployments. These are as the first release stores them, so add to them and never regenerate them.
const VALUE = 'V/w9vIgJhdEQAAAAAAAAUQCIDbWFwO1ogAAAAAAAAAABAAAAAAAAAACcAYwTpAKwgLAE6AiIFYnl0ZXNcCgIA/3sD'
const ERROR
  = 'E/w9vIgZmaWVsZHNvIgRuYW1lIglDYXJkRXJyb3IiB21lc3NhZ2UiCGRlY2xpbmVkIgRjb2RlIgZFX0NBUkQiCnN0YXR1c0NvZGVJpAZ7BHsB'

tap.test('a stored value stays readable', async (t) => {
  t.strictSame(valueOf(VALUE), {
    at: new Date(5),
    map: new Map([[2n ** 70n, new Set(['é€'])]]),
    bytes: Buffer.from([0, 255])
  })
})

tap.test('a stored error stays readable', async (t) => {
  t.throws(() => valueOf(ERROR), { name: 'CardError', message: 'declined', code: 'E_CARD', statusCode: 402 })
})

tap.test('this Node.js writes the version of the format that the oldest supported one reads', async (t) => {
  const version = (outcome: string): number | undefined => Buffer.from(outcome.slice(1), 'base64')[1]
  t.equal(version(valueEnding(1, 100).encode()), version(VALUE))
})

tap.test('an outcome in a later format is refused, not misread', async (t) => {
  t.throws(() => valueOf('V' + Buffer.from([0xff, 0x7f, 0x30]).toString('base64')), code('NOT_REPLAYABLE'))
  t.throws(() => valueOf('Z{}'), code('NOT_REPLAYABLE'))
})
