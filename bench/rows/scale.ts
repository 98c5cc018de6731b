import { type Bench, type Contender, contest } from '../support/contest.js'
import { type Line, versus } from '../support/lines.js'
import { Worker } from '../support/worker.js'

const SIZES = { callers: 64, keys: 1000, waiters: 200 }
const TARGET = { atMost: 1.5 }

export async function scale (bench: Bench): Promise<Line[]> {
  const lines: Line[] = []
  for (const [crowd, smallSize] of Object.entries(SIZES)) {
    const contender = (size: number): Contender => ({
      name: `${size.toLocaleString('en')} ${crowd}`,
      async start () {
        const worker = await Worker.start('crowds', { url: bench.url, crowd, size })
        return {
          workers: [worker],
          sample: (ms) => worker.call('work', ms),
          inspect: async () => ({ bytes: await worker.call<number>('bytesEach') })
        }
      }
    })
    const [large, ...small] = await contest(
      { ...bench, row: `${bench.row}-${crowd}` },
      contender(smallSize * 10),
      [contender(smallSize)],
      // Weighing forces a full collection, after which V8 compiles anew. That would dominate a short sample.
      { warmUp: 2000, ms: 1000, rounds: 3, restarts: 2 }
    )
    lines.push(
      versus(`${large.name}: CPU µs for each operation`, 'CPU µs', large, small, TARGET),
      versus(`${large.name}: bytes for each`, 'bytes', large, small, TARGET)
    )
  }
  return lines
}
