import { now } from '../runtime/time.js'
import type { LineView, QueueBackend } from './backend.js'
import { type Sighting, sightingOf } from './status.js'

/** Someone's interest in one turn. */
export interface Watched {
  readonly userId: string
  readonly latest: Sighting | undefined
  see (sighting: Sighting): void
}

interface Member {
  watched: Watched
  /** Unset for a turn that is always looked at by itself. */
  last: LineView | undefined
}

/** Turns of one line, in order, whose last known positions are from one moment. */
type Stretch = Member[]

/** So many turns at the front are looked at singly, since they are the likeliest to have left. */
const FRONT = 8
const PARTS = 32
const STRETCHES_PER_CALL = 250

/**
 * Brings the watched turns of one title up to date, with few questions however many they are. Nobody joins a line but at
 * its end, so if two turns have moved up equally, all between them have too. Where they have not, the stretch is split.
 */
export async function survey (backend: QueueBackend, titleId: string, all: Iterable<Watched>): Promise<void> {
  let open = stretchesOf(all)
  while (open.length > 0) {
    const parts = await Promise.all(chunks(open, STRETCHES_PER_CALL).map((stretches) => probe(backend, titleId, stretches)))
    open = parts.flat()
  }
}

export function chunks<Item> (items: Item[], size: number): Item[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, i) => items.slice(i * size, (i + 1) * size))
}

function stretchesOf (all: Iterable<Watched>): Stretch[] {
  const singles: Stretch[] = []
  const byVersion = new Map<string, { watched: Watched, last: LineView }[]>()
  for (const watched of all) {
    if (watched.latest === undefined) continue
    const { turn, scene } = watched.latest
    if (turn.stage === 'waiting' && turn.position > FRONT) {
      const stretch = byVersion.get(scene.version) ?? []
      byVersion.set(scene.version, stretch)
      stretch.push({ watched, last: turn })
    } else {
      singles.push([{ watched, last: undefined }])
    }
  }
  return [...singles, ...Array.from(byVersion.values(), (stretch) => stretch.sort((a, b) => a.last.position - b.last.position))]
}

/** Looks at the ends of each stretch, and gives the parts of those that this does not settle. */
async function probe (backend: QueueBackend, titleId: string, stretches: Stretch[]): Promise<Stretch[]> {
  const ends = stretches.map((stretch) => stretch.filter((_, i) => i === 0 || i === stretch.length - 1))
  const askedAt = now()
  const sight = await backend.look(titleId, ends.flat().map(({ watched }) => watched.userId))

  let index = 0
  return stretches.flatMap((stretch, i) => {
    const [front, back] = (ends[i] ?? []).map(({ watched, last }) => {
      const sighting = sightingOf(sight, index++, askedAt)
      const { turn } = sighting
      watched.see(sighting)
      return turn.stage === 'waiting' && turn.ticket === last?.ticket ? last.position - turn.position : undefined
    })
    const between = stretch.slice(1, -1)
    if (front === undefined || front !== back) return chunks(between, Math.max(1, Math.ceil(between.length / PARTS)))
    for (const { watched, last } of between) {
      if (last !== undefined) watched.see({ turn: { ...last, position: last.position - front }, scene: sight.scene, askedAt })
    }
    return []
  })
}
