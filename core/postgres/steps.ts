import { AsyncLocalStorage } from 'node:async_hooks'
import type { StepRequest } from '../common/database.js'
import { describe, idReused, InvalidOption } from '../common/errors.js'
import { deferred, ignore } from '../common/promises.js'
import { randomToken } from '../common/tokens.js'
import { within } from '../runtime/time-limit.js'
import { type Names, RUNNING_STEP } from './schema.js'
import { busy, failedEarlier, type Session } from './session.js'

/** A callback can lose its async context, and its step would then wait for good for the step that it is inside. */
const LONGEST_OVERLAP_MS = 300_000

/** For the token of each step that is running in this process, a promise of its end. */
const endOf = new Map<string, Promise<void>>()
/** The tokens of the steps whose functions the running code is inside. */
const enclosing = new AsyncLocalStorage<string[]>()
let stepsRun = 0

/**
 * Runs one step in `tx`. `begin_step` takes the ID's row, so rivals wait until `tx` has ended. The step's function then
 * runs behind a savepoint, which undoes its writes unless `finish_step` has recorded it.
 */
export async function runStep (
  tx: Session, names: Names, request: StepRequest, run: () => Promise<string>
): Promise<string | undefined> {
  const { id, name, fingerprint, keep, wait } = request
  const token = randomToken()
  const { promise: ended, resolve: end } = deferred()

  endOf.set(token, ended)
  try {
    const begin = `SELECT ${names.beginStep}($1, $2, $3, $4, $5, $6) AS answer`
    const [answer = '', detail = ''] = (await tx.ask(begin, id, name, fingerprint, keep, wait, token)).split(' ')
    if (answer === 'recorded') {
      await assertOpen(tx, names)
      return detail
    }
    if (answer === 'overlaps') await waitForStep(detail)
    if (answer !== 'run') throw refusal(answer, request)

    // If the app lets its connection go too early, the next transaction there must not take this savepoint for its own.
    // So the names differ, though only so many are used that statistics by statement stay small.
    const savepoint = `SAVEPOINT coordination_step_${stepsRun++ % 100}`
    await tx.ask(savepoint)
    let result: string
    try {
      const value = await enclosing.run([...enclosing.getStore() ?? [], token], run)
      result = await tx.ask(`SELECT ${names.finishStep}($1, $2, $3, $4, $5) AS answer`, id, name, keep, value, token)
    } catch (error) {
      // If this fails too, the transaction is lost, and nothing of it can commit.
      await undo(tx, savepoint).catch(ignore)
      throw failedEarlier(error) ? refusal('swallowed', request) : error
    }
    if (result !== 'done') throw refusal(result, request)
    // The end of the transaction releases its first step's savepoint, which saves the usual case a round trip. Later
    // ones must not pile up, since each holds a lock.
    if (detail !== 'first') await tx.ask(`RELEASE ${savepoint}`)
    return undefined
  } finally {
    endOf.delete(token)
    end()
  }
}

/**
 * Call this before you refuse a call that has met a running step. The app answers a refusal with a ROLLBACK, and what
 * the step wrote after that would be outside any transaction. A call that is part of the step cannot wait for it.
 */
export async function waitForStep (token: string): Promise<void> {
  const ended = enclosing.getStore()?.includes(token) === true ? undefined : endOf.get(token)
  if (ended !== undefined) await within(LONGEST_OVERLAP_MS, ended).catch(ignore)
}

/** Throws `INVALID_OPTION` unless `tx` is an open transaction. The lock is the one that any read takes. */
export async function assertOpen (tx: Session, { ids }: Names): Promise<void> {
  await tx.ask(`LOCK TABLE ${ids} IN ACCESS SHARE MODE`)
}

async function undo (tx: Session, savepoint: string): Promise<void> {
  await tx.ask(`ROLLBACK TO ${savepoint}`)
  await tx.ask(`RELEASE ${savepoint}`)
  await tx.ask(`SELECT set_config('${RUNNING_STEP}', '-', true) AS answer`)
}

function refusal (answer: string, { name, wait }: StepRequest): Error {
  const step = `Step ${describe(name)}`
  switch (answer) {
    case 'busy':
      return busy(wait)
    case 'reused':
      return idReused()
    case 'overlaps':
      return new InvalidOption(`${step} began while another step of its transaction was running. Await each step `
        + 'before the next, and do not call one inside another.')
    case 'repeated':
      return new InvalidOption(`${step} has already succeeded in this transaction. In a loop, put the index or the `
        + 'item\'s ID in the name.')
    case 'swallowed':
      return new InvalidOption(`${step} is undone, because one of its statements failed and its function went on.`)
    default:
      return new InvalidOption(`${step} is not recorded, because its transaction ended while it ran. Await the step `
        + 'before the transaction commits or rolls back.')
  }
}
