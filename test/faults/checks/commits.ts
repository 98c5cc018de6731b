import { groupBy, only } from '../history.js'
import type { Check } from './violation.js'

/** The round ends with a retry of every ID that has had no effect, so each must then have one or be unknown. */
export const checkCommits: Check = function* (history) {
  const answersById = new Map(groupBy(only(history, 'answer'), ({ id }) => id).map((same) => [same[0].id, same]))
  const stepsById = new Map(groupBy(only(history, 'step'), ({ id }) => id).map((same) => [same[0].id, same]))

  for (const id of new Set([...stepsById.keys(), ...answersById.keys()])) {
    const steps = stepsById.get(id) ?? []
    const answers = answersById.get(id) ?? []
    const effects = steps.filter(({ step }) => step === 'effect')
    const unknowns = answers.filter(({ run }) => run === undefined)

    for (let i = 1; i < effects.length; i++) {
      yield { promise: 'commit', why: 'two runs got past commit()', events: effects.slice(i - 1, i + 1) }
    }
    for (const answer of answers) {
      if (answer.run === undefined || effects.some(({ run }) => run === answer.run)) continue
      yield { promise: 'commit', why: 'an outcome is not of the run that committed', events: [...effects, answer] }
    }

    const firstCommit = steps.find(({ step }) => step === 'committing')
    if (unknowns.length > 0 && !(firstCommit?.at < unknowns[0].at)) {
      yield { promise: 'retry', why: 'an ID is unknown though no run called commit()', events: [...steps, unknowns[0]] }
    }
    if (steps.length > 0 && effects.length === 0 && unknowns.length === 0) {
      yield { promise: 'retry', why: 'no retry did the work', events: steps }
    }
  }
}
