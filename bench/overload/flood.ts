import { limitCpu } from './limits.js'
import type { Row, Stage, Workload } from './stage.js'

const OVERLOAD = 3
const FLOOD_MS = 15_000

async function floodOneKey (stage: Stage, workload: Workload): Promise<void> {
  const limit = await limitCpu(stage, 0.05)
  const [instance, neighbour] = await Promise.all([1, 2].map(() => stage.instance(workload, limit.url)))
  await instance.call('closedLoop', 256, 1000)
  const capacity = await instance.call<number>('closedLoop', 256, 3000)
  stage.record('capacity, calls a second', capacity)

  await Promise.all([instance, neighbour].map((one) => one.call('startBystander', 'quota')))
  await instance.call('offer', 'flood', capacity * OVERLOAD, FLOOD_MS)
  const [own, other] = await Promise.all([instance, neighbour].map((one) => {
    return one.call<{ made: number, failed: number, slowestMs: number }>('stopBystander')
  }))
  const { made, served, ms } = (await stage.journalOf(instance)).phases.flood
  stage.record('offered, times the capacity', made / (ms / 1000) / capacity, { atLeast: 2.9 })
  stage.record('served of the flood, %', served / made * 100)
  stage.record('others served on the same instance, %', 100 - own.failed / own.made * 100, { atLeast: 99 })
  stage.record('others served on another instance, %', 100 - other.failed / other.made * 100, { atLeast: 99 })
  stage.record('slowest call of another key, ms', Math.max(own.slowestMs, other.slowestMs))
  await limit.lift()
}

export const flood: Row = {
  title: 'One key flooded at three times the capacity for 15 s, with Redis held to 5% of a core',
  scenarios: Object.fromEntries((['quota', 'refunds', 'lock', 'scope'] as const).map((name) => {
    return [name, (stage: Stage) => floodOneKey(stage, { feature: `hot ${name}` })]
  }))
}
