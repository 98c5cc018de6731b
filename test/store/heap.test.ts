import fc from 'fast-check'
import t from 'tap'
import { Heap } from '../../core/runtime/heap.js'
import { seed } from '../support/seed.js'

t.test('after any additions and removals, items come out in order', async (t) => {
  const { failed, counterexample } = fc.check(
    fc.property(fc.array(fc.tuple(fc.nat(50), fc.boolean()), { size: 'large' }), (plan) => {
      const heap = new Heap()
      const items = plan.map(([rank, stays]) => ({ rank, stays, index: -1 }))
      for (const item of items) heap.add(item)
      for (const item of items) if (!item.stays) heap.remove(item)
      const ranks = []
      for (; heap.first !== undefined; heap.remove(heap.first)) ranks.push(heap.first.rank)
      return (
        String(ranks)
        === String(
          items
            .filter(({ stays }) => stays)
            .map(({ rank }) => rank)
            .sort((a, b) => a - b)
        )
      )
    }),
    { seed }
  )
  t.same({ failed, counterexample }, { failed: false, counterexample: null })
})
