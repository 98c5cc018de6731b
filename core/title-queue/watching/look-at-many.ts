import { chunks, inSlices, yieldToLoop } from '../../runtime/pacing.js'
import { now } from '../../runtime/time.js'
import type { QueueBackend, WaitingView } from '../backend.js'
import { type TurnSnapshot, turnSnapshotOf } from '../status.js'

// A newcomer goes behind all turns of its priority. So if two turns of one priority have moved equally, all turns
// between them have too. It is then enough to ask for the two ends of such a range, and to split the range only if they
// disagree. The rare moves that do put a turn between two others are counted as `reorderings`, after which every range
// is split.

/** A user's turn, and what was last seen of it. */
interface Known {
  readonly who: string
  readonly latest: TurnSnapshot | undefined
}

interface Member<Item> {
  item: Item
  /** This is unset for a turn that is always asked for by itself. */
  last: WaitingView | undefined
  reorderings?: number | undefined
}

/** Turns of one line and priority, in order, whose last known positions are from one moment. */
type Range<Item> = Member<Item>[]

interface Round<Item> {
  found: [Item, TurnSnapshot][]
  unsettled: Range<Item>[]
}

/** This many turns at the front are asked for singly, since they are the likeliest to have left. */
const FRONT = 8
/** Into how many parts a range is split. */
const PARTS = 32
const RANGES_PER_CALL = 250
const CALLS_AT_ONCE = 4

/**
 * Finds the present state of any number of turns of one title in a few calls, and gives each to `onFound`. It leaves
 * out turns that have not been seen yet.
 */
export async function lookAtMany<Item extends Known> (
  backend: QueueBackend, titleId: string, items: Iterable<Item>, onFound: (item: Item, snapshot: TurnSnapshot) => void
): Promise<void> {
  const ranges = rangesOf(items)
  while (ranges.length > 0) {
    const calls = chunks(ranges.splice(0, RANGES_PER_CALL * CALLS_AT_ONCE), RANGES_PER_CALL)
    const rounds = await Promise.all(calls.map((some) => lookAtEnds(backend, titleId, some)))
    await inSlices(rounds.flatMap(({ found }) => found), (slice) => slice.forEach((found) => onFound(...found)))
    ranges.push(...rounds.flatMap(({ unsettled }) => unsettled))
    if (ranges.length > 0) await yieldToLoop()
  }
}

function rangesOf<Item extends Known> (items: Iterable<Item>): Range<Item>[] {
  const ranges: Range<Item>[] = []
  const byVersion = new Map<string, (Member<Item> & { last: WaitingView })[]>()
  for (const item of items) {
    if (item.latest === undefined) continue
    const { turn, title } = item.latest
    if (turn.stage === 'waiting' && turn.position > FRONT) {
      const key = turn.priority === undefined ? title.version : `${title.version} ${turn.priority}`
      const range = byVersion.get(key) ?? []
      byVersion.set(key, range)
      range.push({ item, last: turn, reorderings: title.reorderings })
    } else {
      ranges.push([{ item, last: undefined }])
    }
  }
  for (const range of byVersion.values()) ranges.push(range.sort((a, b) => a.last.position - b.last.position))
  return ranges
}

async function lookAtEnds<Item extends Known> (
  backend: QueueBackend, titleId: string, ranges: Range<Item>[]
): Promise<Round<Item>> {
  const endsOf = (range: Range<Item>): Range<Item> => range.filter((_, i) => i === 0 || i === range.length - 1)
  const askedAt = now()
  const line = await backend.look(titleId, ranges.flatMap(endsOf).map(({ item }) => item.who))

  const round: Round<Item> = { found: [], unsettled: [] }
  let index = 0
  for (const range of ranges) {
    const [frontMoved, backMoved] = endsOf(range).map(({ item, last }) => {
      const snapshot = turnSnapshotOf(line, index++, askedAt)
      const { turn } = snapshot
      round.found.push([item, snapshot])
      return turn.stage === 'waiting' && turn.serial === last?.serial ? last.position - turn.position : undefined
    })
    const between = range.slice(1, -1)
    if (frontMoved === undefined || frontMoved !== backMoved || range[0]?.reorderings !== line.title.reorderings) {
      round.unsettled.push(...chunks(between, Math.max(1, Math.ceil(between.length / PARTS))))
      continue
    }
    for (const { item, last } of between) {
      if (last === undefined) continue
      round.found.push([item, { turn: { ...last, position: last.position - frontMoved }, title: line.title, askedAt }])
    }
  }
  return round
}
