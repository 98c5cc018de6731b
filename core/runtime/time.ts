import { performance } from 'node:perf_hooks'

// The time by which everything in this process is measured. It is monotonic, so a step of the wall clock ends nothing
// early. Only while a test has faked the timers does it follow `Date`, which is what such tests advance.

/** The wall clock counts as having been set once it is this far off. Smaller differences are only jitter. */
const STEP_MS = 1000

/** The globals as they were last seen. Each time that a test installs or removes fakes, one of them is replaced. */
let globals = { setTimeout, Date }
let faked = !setsRealTimers()
/** What `now()` adds to its source: `performance.now()`, or `Date.now()` while timers are faked. */
let offset = faked ? 0 : performance.timeOrigin
/** The latest result of `now()`. */
let latest = 0
/** Set while `now()` stands still, so that faked time can be gone through one alarm at a time. */
let frozenAt: number | undefined
/** What `toEpoch` adds. */
let epochOffset = 0

/**
 * Whether `setTimeout` makes real timers. Tracing libraries replace it too, so this asks Node.js whether a timer has
 * come of a call.
 */
function setsRealTimers (): boolean {
  const count = (): number => process.getActiveResourcesInfo().filter((type) => type === 'Timeout').length
  const before = count()
  const timer = setTimeout(() => {}, 1000)
  const real = count() > before
  clearTimeout(timer)
  return real
}

/** Carries the time on from where it was, under whichever timers there are now. */
function followTimers (): void {
  const wasFaked = faked
  const time = faked ? latest : offset + performance.now()
  globals = { setTimeout, Date }
  faked = !setsRealTimers()
  // A test may have advanced its fakes before the suite has seen them, so a date that is ahead counts as time passed.
  latest = Math.ceil(faked && !wasFaked ? Math.max(time, Date.now() - epochOffset) : time)
  offset = latest - (faked ? Date.now() : performance.now())
  epochOffset = Date.now() - latest
}

/** Stands for the timers that are in place. It is another object once a test has installed or removed fakes. */
export function currentTimers (): object {
  if (setTimeout !== globals.setTimeout || Date !== globals.Date) followTimers()
  return globals
}

/** Monotonic milliseconds. Use `toEpoch` to show one to users. */
export function now (): number {
  currentTimers()
  if (!faked) return offset + performance.now()
  if (frozenAt !== undefined) return frozenAt
  // A test may set the date back.
  offset = Math.max(offset, latest - Date.now())
  return latest = offset + Date.now()
}

/** A moment of `now()` in epoch milliseconds. It gives the same answer each time, until the wall clock is stepped. */
export function toEpoch (time: number): number {
  const difference = Date.now() - Math.floor(now())
  if (faked) epochOffset = -offset
  else if (Math.abs(difference - epochOffset) > STEP_MS) epochOffset = difference
  return time + epochOffset
}

export function timersAreFaked (): boolean {
  currentTimers()
  return faked
}

/** Notes that a faked timer for `time` has fired. That moves the time on even if `Date` was left real. */
export function advanceTo (time: number): void {
  const behind = Math.ceil(time) - now()
  if (behind > 0) offset += behind
}

/** Calls `work` as if it were the earlier moment `time`. This is only for faked timers. */
export function runAsOf (time: number, work: () => void): void {
  frozenAt = time
  try {
    work()
  } finally {
    frozenAt = undefined
  }
}
