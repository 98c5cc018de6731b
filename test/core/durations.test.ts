import t from 'tap'
import { duration } from '../../plugins/core/durations.js'

t.test('durations are read as people write them', async (t) => {
  const forms = [[500, 500], [0.2, 1], ['500', 500], ['500ms', 500], ['60s', 60_000], [' 5 Minutes ', 300_000], ['1.1s', 1100], ['.5h', 1_800_000], ['2 years', 63_115_200_000]]
  for (const [given, ms] of forms) t.equal(duration()(given, 'ttl'), ms, String(given))
  t.equal(duration({ zero: true })('0s', 'wait'), 0)
  t.equal(duration({ infinite: true })(Infinity, 'wait'), Infinity)
})

t.test('anything doubtful is refused by name', async (t) => {
  for (const given of ['', 's', '1m30s', '1mh', '1,5s', '-5s', '5 parsecs', '1 month', '101y', 0, -1, NaN, Infinity, null, true, [5]]) {
    t.throws(() => duration()(given, 'ttl'), { code: 'FST_COORD_INVALID_OPTION', message: /"ttl"/ }, String(given))
  }
})
