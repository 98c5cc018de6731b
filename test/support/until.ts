import { setTimeout as sleep } from 'node:timers/promises'

type Falsy = false | 0 | '' | null | undefined

/** Asks `condition` again and again, and gives its first truthy answer. The limit is generous: it only ends a hang. */
export async function until<T> (condition: () => T | Falsy | Promise<T | Falsy>, limitMs = 15_000): Promise<T> {
  const deadline = performance.now() + limitMs
  for (;;) {
    const answer = await condition()
    if (answer) return answer
    if (performance.now() > deadline) throw new Error(`Still not true after ${limitMs} ms: ${condition.toString()}`)
    await sleep(5)
  }
}
