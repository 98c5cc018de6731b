import { type LineView, type Pace, type Scene, type Seat, SEATS_SHOWN } from './backend.js'

const NO_TASKS: Pace = { taskMs: 0, concurrency: 1, ready: 0, rivals: 0 }

/** Until a task slot is free for the turn that has `rank` ready turns before it. */
function untilSlot (now: number, { taskMs, concurrency, started = [] }: Pace, rank: number): number {
  const slots = Math.max(concurrency, started.length)
  // Free slots come first, then the busy ones in the order in which their tasks will end.
  const since = started[rank % slots - (slots - started.length)]
  return (since === undefined ? 0 : Math.max(0, since + taskMs - now)) + Math.floor(rank / slots) * taskMs
}

/** Until a ready or preparing turn is granted. */
function untilPrepared ({ now, pace = NO_TASKS }: Scene, { stage, mark }: Seat | LineView): number {
  return stage === 'preparing' ? Math.max(0, mark + pace.taskMs - now) : untilSlot(now, pace, mark) + pace.taskMs
}

/** Until the title's seat number `index` is left. Seats that the scene does not show are taken to be left evenly. */
function untilLeft (scene: Scene, index: number): number {
  const shown = (at: number): number => {
    const seat = scene.seats?.[at]
    if (seat === undefined) return 0
    return seat.stage === 'granted' ? Math.max(0, seat.mark - scene.now) : untilPrepared(scene, seat) + seat.hold
  }
  if (index < SEATS_SHOWN) return shown(index)
  const share = (index + 1 - SEATS_SHOWN) / (scene.seated - SEATS_SHOWN)
  return shown(SEATS_SHOWN - 1) * (1 - share) + shown(SEATS_SHOWN) * share
}

/** How long until the grant, if all who are ahead stay for a whole hold like this turn's, and tasks take their usual time. */
export function estimateWait (scene: Scene, turn: LineView): number {
  if (turn.stage !== 'waiting') return Math.round(untilPrepared(scene, turn))
  const pace = turn.needsTask ? scene.pace ?? NO_TASKS : NO_TASKS

  // The turns ahead fill the seats in rounds, which settles the seat that this one gets.
  const ahead = turn.position - 1 - scene.admitted
  const rounds = Math.floor(ahead / turn.capacity)
  const seatFree = untilLeft(scene, scene.seated - turn.capacity + ahead % turn.capacity)

  // Once the task slots cannot keep up with all seats, they set the length of a round.
  const round = Math.max(turn.hold + pace.taskMs, pace.rivals * pace.taskMs / pace.concurrency)
  const firstGrant = Math.max(seatFree + round - turn.hold, untilSlot(scene.now, pace, pace.ready) + pace.taskMs)
  return Math.round(firstGrant + rounds * round)
}
