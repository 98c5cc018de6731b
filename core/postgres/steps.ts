import type { StepRequest } from '../common/database.js'
import { LONGEST_TIMER } from '../common/durations.js'
import { describe, IdReused, InvalidOption } from '../common/errors.js'
import { deferred, ignore, unlessAborted } from '../common/promises.js'
import { randomToken } from '../common/tokens.js'
import { type Names, RUNNING_STEP } from './schema.js'
import { busy, type Session } from './session.js'

/** A step of this process, from its call to its end. */
interface Running {
  readonly ended: Promise<void>
  /** How many steps had been called when this one's function began. */
  beganAfter: number
}

const runningByToken = new Map<string, Running>()
let stepsCalled = 0

/**
 * Runs one step in `tx`. `begin_step` takes the ID's row, so rivals wait until `tx` has ended. The step's function then
 * runs behind a savepoint, which undoes its writes unless `finish_step` has recorded it.
 */
export async function runStep (
  tx: Session, names: Names, request: StepRequest, run: () => Promise<string>
): Promise<string | undefined> {
  const { id, name, fingerprint, keep, wait } = request
  const number = ++stepsCalled
  const token = randomToken()
  const { promise: ended, resolve: end } = deferred()
  const running: Running = { ended, beganAfter: Infinity }
  const call = (procedure: string, argument: string | number): Promise<string> =>
    tx.ask(`SELECT ${procedure}($1, $2, $3, $4, $5, $6) AS answer`, id, name, fingerprint, keep, argument, token)

  runningByToken.set(token, running)
  try {
    const [answer = '', detail = ''] = (await call(names.beginStep, wait)).split(' ')
    if (answer === 'recorded') {
      await assertOpen(tx, names)
      return detail
    }
    if (answer === 'overlaps') await waitUnlessInside(runningByToken.get(detail), number, wait)
    if (answer !== 'run') throw refusal(answer, request)

    // If the app lets its connection go too early, the next transaction there must not take this savepoint for its own.
    // So the names differ, though only so many are used that statistics by statement stay small.
    const savepoint = `SAVEPOINT coordination_step_${number % 100}`
    await tx.ask(savepoint)
    let result: string
    try {
      running.beganAfter = stepsCalled
      result = await call(names.finishStep, await run())
    } catch (error) {
      // If this fails too, the transaction is lost, and nothing of it can commit.
      await undo(tx, savepoint).catch(ignore)
      throw error
    }
    if (result !== 'done') throw refusal(result, request)
    await tx.ask(`RELEASE ${savepoint}`)
    return undefined
  } finally {
    runningByToken.delete(token)
    end()
  }
}

/** Throws `INVALID_OPTION` unless `tx` is an open transaction. The lock is the one that any read takes. */
export async function assertOpen (tx: Session, { ids }: Names): Promise<void> {
  await tx.ask(`LOCK TABLE ${ids} IN ACCESS SHARE MODE`)
}

async function undo (tx: Session, savepoint: string): Promise<void> {
  await tx.ask(`ROLLBACK TO ${savepoint}`)
  await tx.ask(`RELEASE ${savepoint}`)
  await tx.ask(`SELECT set_config('${RUNNING_STEP}', '', true) AS answer`)
}

/**
 * Holds back the refusal of a step that was started beside `other`, as by `Promise.all`. The app would answer the
 * refusal with a ROLLBACK, and what `other` wrote after that would be outside any transaction. A step that was called
 * after the function of `other` began cannot wait, since that function may be waiting for it.
 */
async function waitUnlessInside (other: Running | undefined, number: number, wait: number): Promise<void> {
  if (other === undefined || number > other.beganAfter) return
  await unlessAborted(other.ended, AbortSignal.timeout(Math.min(wait, LONGEST_TIMER))).catch(ignore)
}

function refusal (answer: string, { name, wait }: StepRequest): Error {
  const step = `Step ${describe(name)}`
  switch (answer) {
    case 'busy':
      return busy(wait)
    case 'reused':
      return new IdReused('This ID was already used for a different request')
    case 'overlaps':
      return new InvalidOption(`${step} began while another step of its transaction was running. Await each step `
        + 'before the next, and do not call one inside another.')
    case 'repeated':
      return new InvalidOption(`${step} has already succeeded in this transaction. In a loop, put the index or the `
        + 'item\'s ID in the name.')
    default:
      return new InvalidOption(`${step} is not recorded, because its transaction ended while it ran. Await the step `
        + 'before the transaction commits or rolls back.')
  }
}
