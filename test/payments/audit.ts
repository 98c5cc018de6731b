import { type Entry, read, type Step } from './books.js'

/** What the client ended with, after its own retries: the ID of a payment, or the code of an error. */
export interface Result {
  key: string
  amount: number
  id?: string
  code?: string
}

/** One call of the handler. */
class Run {
  readonly steps: Step[] = []
  /** The code of what it threw. */
  code: string | undefined

  get calledCommit (): boolean {
    return this.steps.includes('committing')
  }

  get died (): boolean {
    return !this.steps.includes('answered') && !this.steps.includes('failed')
  }
}

interface Payment extends Result {
  charges: Entry<'ledger'>[]
  runs: Run[]
}

function paymentsOf (folder: string, results: Result[]): Payment[] {
  const payments = new Map<string, Payment>(results.map((result) => [result.key, { ...result, charges: [], runs: [] }]))
  for (const charge of read(folder, 'ledger')) payments.get(charge.key).charges.push(charge)
  const runs = new Map<string, Run>()
  for (const { key, run: name, step, code } of read(folder, 'steps')) {
    const run = runs.get(name) ?? new Run()
    if (step === 'began') payments.get(key).runs.push(run)
    runs.set(name, run)
    run.steps.push(step)
    run.code = code
  }
  return [...payments.values()]
}

/** Compares what the client was told with the ledger and the apps' log. */
export function audit (folder: string, results: Result[]) {
  const payments = paymentsOf(folder, results)
  const paid = payments.filter(({ charges }) => charges.length > 0)
  const unpaid = payments.filter(({ charges }) => charges.length === 0)
  const successes = payments.filter(({ id }) => id !== undefined)
  const diedInCommit = ({ runs }: Payment): boolean => runs.some((run) => run.calledCommit && run.died)
  const paidAfter = (matches: (run: Run) => boolean): number => paid.filter(({ runs }) => runs.some(matches)).length
  const paidAfterError = (code: string): number => paidAfter((run) => !run.calledCommit && run.code === code)

  return {
    /** The payments that break each promise. */
    broken: {
      chargedTwice: paid.filter(({ charges }) => charges.length > 1),
      successWithoutItsCharge: successes.filter(({ id, amount, charges }) =>
        charges.length !== 1 || charges[0].run !== id || charges[0].amount !== amount),
      // A retry that is itself killed once it has called commit() cannot be expected to pay.
      notPaidByRetry: unpaid.filter((payment) => !diedInCommit(payment)),
      unpaidAndNotTold: unpaid.filter(({ code }) => code !== 'FST_COORD_OUTCOME_UNKNOWN')
    },
    /** How many payments met each case. */
    cases: {
      succeeded: successes.length,
      paidAfterDeathBeforeCommit: paidAfter((run) => run.died && !run.calledCommit),
      paidAfterClosing: paidAfterError('FST_COORD_CLOSING'),
      paidAfterOwnError: paidAfterError('RISK_CHECK'),
      diedBetweenCommitAndCharge: unpaid.filter(({ runs }) => runs.at(-1)?.steps.includes('committed')).length,
      diedAfterCharge: paidAfter((run) => run.died && run.steps.includes('charged')),
      lockBusyAfterCharge: paidAfter((run) => run.steps.includes('charged') && run.code === 'FST_COORD_LOCK_BUSY')
    }
  }
}
