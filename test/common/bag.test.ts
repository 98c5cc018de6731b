import fc from 'fast-check'
import t from 'tap'
import { Bag } from '../../core/common/bag.js'

t.test('two bags that share members each answer as a Set does', async (t) => {
  const step = fc.tuple(fc.nat(1), fc.constantFrom('add', 'delete', 'has'), fc.nat(7))
  const { failed, counterexample } = fc.check(fc.property(fc.array(step, { size: 'large' }), (steps) => {
    const members = Array.from({ length: 8 }, (_, id) => ({ id }))
    const pairs = [0, 1].map(() => [new Bag(), new Set()])
    return steps.every(([which, method, id]) => {
      const [bag, set] = pairs[which]
      const [answer, expected] = [bag[method](members[id]), set[method](members[id])]
      return (
        (method === 'add' || answer === expected)
        && bag.size === set.size
        && bag.list().every((member) => set.has(member))
      )
    })
  }), { seed: 1 })
  t.same({ failed, counterexample }, { failed: false, counterexample: null })
})
