import {
  type WorkAhead, type LineView, type Pace, type Seat, SEATS_SHOWN, type TaskProgress, type TitleState, type TurnView
} from './backend.js'
import type { WaitingStatus } from './types.js'

const LATER_SEATS_SHOWN = 128
/** A worker takes a ready task at once, so after this long there is taken to be none. */
export const NO_WORKER_MS = 2000

const NO_TASKS: Pace = { taskMs: 0, concurrency: 1, ready: 0, seated: 0 }

/** A title's seats, and the pace that the estimates go by. */
type Timing = Pick<TitleState, 'now' | 'seated' | 'seats' | 'laterSeats'> & { pace: Pace }

/** This lists the members, since a spread would add a quarter to the cost of a check in memory. */
function paceWith ({ concurrency, ready, seated, backlogs, started }: Pace, taskMs: number, cleanupMs = 0): Pace {
  return { taskMs, cleanupMs, concurrency, ready, seated, backlogs, started }
}

/** The time until a task slot is free for the turn that has `rank` ready turns before it. */
function untilSlot (now: number, { taskMs, concurrency, started = [] }: Pace, rank: number): number {
  const slots = Math.max(concurrency, started.length)
  // Free slots come first, then the busy ones in the order in which their tasks will end.
  const since = started[rank % slots - (slots - started.length)]
  return (since === undefined ? 0 : Math.max(0, since + taskMs - now)) + Math.floor(rank / slots) * taskMs
}

/** The time until a ready or preparing turn is granted. */
function untilPrepared ({ now, pace }: Timing, turn: TaskProgress): number {
  if (turn.stage === 'preparing') return Math.max(0, turn.startedAt + pace.taskMs - now)
  return untilSlot(now, pace, turn.readyRank) + pace.taskMs
}

/**
 * The time until a seat's cleanup begins, which is negative if it runs already. A seat that is free has been cleaned.
 */
function untilLeftSeat (title: Timing, seat: Seat | undefined): number {
  const { now, pace } = title
  const { cleanupMs = 0 } = pace
  switch (seat?.stage) {
    case undefined:
      return -cleanupMs
    case 'granted':
      return Math.max(0, seat.expiresAt - now)
    case 'ready':
    case 'preparing':
      return untilPrepared(title, seat) + seat.hold
    case 'stopping':
    case 'settling':
      return 0
    case 'dirty':
      return untilSlot(now, paceWith(pace, cleanupMs), seat.readyRank)
    case 'cleaning':
      return Math.max(-cleanupMs, seat.startedAt - now)
  }
}

/** The time until the title's seat number `index` is left. Seats between two that are shown are left evenly. */
function untilLeft (title: Timing, index: number): number {
  const { seats = [], laterSeats = [], seated } = title
  if (index < SEATS_SHOWN) return untilLeftSeat(title, seats[index])
  const [from, before] = laterSeats.findLast(([at]) => at <= index) ?? [SEATS_SHOWN - 1, seats[SEATS_SHOWN - 1]]
  const [to, after] = laterSeats.find(([at]) => at > index) ?? [seated - 1, seats[SEATS_SHOWN]]
  const share = (index - from) / Math.max(1, to - from)
  return untilLeftSeat(title, before) * (1 - share) + untilLeftSeat(title, after) * share
}

/**
 * Chooses the `laterSeats` of a snapshot, as lua/snapshot.lua does too. They are the seats that its waiting turns will
 * get, and those of all turns between them, since watchers are not all asked for. Of very many it takes an even sample.
 */
export function laterSeatsFor (title: TitleState, views: TurnView[]): number[] {
  const waiting = views.filter((view) => view.stage === 'waiting')
  if (waiting[0] === undefined) return []
  const capacity = Math.max(1, title.capacity ?? waiting[0].capacity)
  const aheads = waiting.map(({ position }) => position - 1 - title.admitted)
  const [least, most] = [Math.min(...aheads), Math.max(...aheads)]
  const inOneRound = Math.floor(least / capacity) === Math.floor(most / capacity)
  const first = Math.max(SEATS_SHOWN, title.seated - capacity + (inOneRound ? least % capacity : 0))
  const span = title.seated - capacity + (inOneRound ? most % capacity : capacity - 1) - first
  const steps = Math.min(span, LATER_SEATS_SHOWN - 1)
  return Array.from({ length: steps + 1 }, (_, step) => first + Math.floor(span * step / Math.max(1, steps)))
}

/** Says why nobody can tell how long the turn will wait, if that is so. */
export function obstacleOf ({ paused, capacity, pace, now }: TitleState, turn: LineView): WaitingStatus['heldUpBy'] {
  if (turn.stage === 'preparing') return undefined
  if (paused) return 'pause'
  if (capacity === 0) return 'no-unit'
  const needsWorker = turn.needsTask || pace?.cleanupMs !== undefined
  return needsWorker && now - (pace?.unservedSince ?? now) >= NO_WORKER_MS ? 'no-worker' : undefined
}

/**
 * How many seats of all titles are left before one that is left in `ms`. While the slots are busy, seats are left a
 * task apart.
 */
function seatsBefore ({ taskMs, concurrency, ready, seated, started = [] }: Pace, ms: number, hold: number): number {
  const holders = seated - ready - started.length
  const rank = Math.round(holders - 1 + (ms - hold) * concurrency / taskMs)
  return Math.max(0, Math.min(rank, seated - 1))
}

/**
 * For how many rounds more than `limit` seats each need a task. The lines run out one after another, the shallowest
 * first.
 */
function overloadedRounds (backlogs: WorkAhead[], limit: number): number {
  let allSeats = 0
  for (const [turns, seats] of backlogs.toSorted((a, b) => b[0] / b[1] - a[0] / a[1])) {
    allSeats += seats
    if (allSeats > limit) return turns / seats
  }
  return 0
}

/**
 * How long until the grant, if all who are ahead stay for a whole hold like this turn's, and tasks take their usual
 * time. Until one of a kind has been measured, that is `taskEstimate`.
 */
export function estimateWait (seen: TitleState, turn: LineView, taskEstimate = 0): number {
  const measured = seen.pace ?? NO_TASKS
  const prepareMs = measured.taskMs || taskEstimate
  const cleanupMs = measured.cleanupMs === undefined ? 0 : measured.cleanupMs || taskEstimate
  const { now, seated, seats: taken, laterSeats } = seen
  const title: Timing = { now, seated, seats: taken, laterSeats, pace: paceWith(measured, prepareMs, cleanupMs) }
  if (turn.stage !== 'waiting') return Math.round(untilPrepared(title, turn))

  // A seat's cleanup and its next `prepare` follow each other, and so count as one task.
  const pace = paceWith(measured, cleanupMs + (turn.needsTask ? prepareMs : 0))
  const capacity = Math.max(1, seen.capacity ?? turn.capacity)

  // The turns ahead fill the seats in rounds, which settles the seat that this one gets.
  const ahead = turn.position - 1 - seen.admitted
  const rounds = Math.floor(ahead / capacity)
  const seatFree = untilLeft(title, title.seated - capacity + ahead % capacity)
  const round = turn.hold + pace.taskMs
  const bySeat = seatFree + pace.taskMs + rounds * round
  if (pace.taskMs === 0) return Math.round(bySeat)

  // While the task slots cannot keep up, all seats share them. After that, the seat's own rounds set the pace.
  const { backlogs = [] } = pace
  const before = seatsBefore(pace, seatFree, turn.hold)
  // Of the tasks that run or are ready now, each has only one of the two parts left.
  const cleanedAhead = cleanupMs * Math.ceil((pace.ready + (pace.started?.length ?? 0)) / pace.concurrency)
  const tasksIn = (count: number): number =>
    backlogs.reduce((sum, [turns, seats]) => sum + Math.min(turns, count * seats), 0)
  const bySlot = (overloaded: number): number => {
    // Nobody knows which seats will still have a line by then, so this assumes that those before this one will.
    const tasks = Math.min(tasksIn(overloaded) + before, Math.max(0, tasksIn(overloaded + 1) - 1))
    return untilSlot(title.now, pace, pace.ready + tasks) + pace.taskMs - cleanedAhead + (rounds - overloaded) * round
  }
  const shareBefore = before / Math.max(1, pace.seated)
  const seatsServed = round * pace.concurrency / pace.taskMs
  const overloaded = Math.max(0, Math.min(rounds, overloadedRounds(backlogs, seatsServed) - shareBefore))
  return Math.round(Math.max(bySeat, bySlot(Math.floor(overloaded)), bySlot(Math.ceil(overloaded))))
}
