import {
  type Backlog, type LineView, type Pace, SEATS_SHOWN, type TaskProgress, type TitleState
} from './backend.js'

const NO_TASKS: Pace = { taskMs: 0, concurrency: 1, ready: 0, seated: 0 }

/** Until a task slot is free for the turn that has `rank` ready turns before it. */
function untilSlot (now: number, { taskMs, concurrency, started = [] }: Pace, rank: number): number {
  const slots = Math.max(concurrency, started.length)
  // Free slots come first, then the busy ones in the order in which their tasks will end.
  const since = started[rank % slots - (slots - started.length)]
  return (since === undefined ? 0 : Math.max(0, since + taskMs - now)) + Math.floor(rank / slots) * taskMs
}

/** Until a ready or preparing turn is granted. */
function untilPrepared ({ now, pace = NO_TASKS }: TitleState, turn: TaskProgress): number {
  if (turn.stage === 'preparing') return Math.max(0, turn.startedAt + pace.taskMs - now)
  return untilSlot(now, pace, turn.readyRank) + pace.taskMs
}

/** Until the title's seat number `index` is left. Seats that are not shown are taken to be left evenly. */
function untilLeft (title: TitleState, index: number): number {
  const shown = (at: number): number => {
    const seat = title.seats?.[at]
    if (seat === undefined) return 0
    return seat.stage === 'granted' ? Math.max(0, seat.expiresAt - title.now) : untilPrepared(title, seat) + seat.hold
  }
  if (index < SEATS_SHOWN) return shown(index)
  const share = (index + 1 - SEATS_SHOWN) / (title.seated - SEATS_SHOWN)
  return shown(SEATS_SHOWN - 1) * (1 - share) + shown(SEATS_SHOWN) * share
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

/** For how many rounds more than `limit` seats each need a task. Lines run out, the shallowest first. */
function overloadedRounds (backlogs: Backlog[], limit: number): number {
  let allSeats = 0
  for (const [turns, seats] of backlogs.toSorted((a, b) => b[0] / b[1] - a[0] / a[1])) {
    allSeats += seats
    if (allSeats > limit) return turns / seats
  }
  return 0
}

/**
 * How long until the grant, if all who are ahead stay for a whole hold like this turn's, and tasks take their usual
 * time.
 */
export function estimateWait (title: TitleState, turn: LineView): number {
  if (turn.stage !== 'waiting') return Math.round(untilPrepared(title, turn))
  const pace = turn.needsTask ? title.pace ?? NO_TASKS : NO_TASKS

  // The turns ahead fill the seats in rounds, which settles the seat that this one gets.
  const ahead = turn.position - 1 - title.admitted
  const rounds = Math.floor(ahead / turn.capacity)
  const seatFree = untilLeft(title, title.seated - turn.capacity + ahead % turn.capacity)
  const round = turn.hold + pace.taskMs
  const bySeat = seatFree + pace.taskMs + rounds * round
  if (pace.taskMs === 0) return Math.round(bySeat)

  // While the task slots cannot keep up, all seats share them. After that, the seat's own rounds set the pace.
  const { backlogs = [] } = pace
  const before = seatsBefore(pace, seatFree, turn.hold)
  const tasksIn = (count: number): number =>
    backlogs.reduce((sum, [turns, seats]) => sum + Math.min(turns, count * seats), 0)
  const bySlot = (overloaded: number): number => {
    // Which seats still have a line by then is unknown, so those before this one are taken to.
    const tasks = Math.min(tasksIn(overloaded) + before, Math.max(0, tasksIn(overloaded + 1) - 1))
    return untilSlot(title.now, pace, pace.ready + tasks) + pace.taskMs + (rounds - overloaded) * round
  }
  const shareBefore = before / Math.max(1, pace.seated)
  const seatsServed = round * pace.concurrency / pace.taskMs
  const overloaded = Math.max(0, Math.min(rounds, overloadedRounds(backlogs, seatsServed) - shareBefore))
  return Math.round(Math.max(bySeat, bySlot(Math.floor(overloaded)), bySlot(Math.ceil(overloaded))))
}
