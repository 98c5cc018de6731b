import { type Change, type Form, Mistake } from '../../changing/change.js'
import { Field, LongField } from '../../parts/controls.js'
import { Id } from '../../parts/text.js'
import type { Search } from '../../reading/search.js'
import { get } from '../../server.js'
import type { Answer, Order, Request } from '../../wire.js'
import { timeOf } from '../../words.js'
import { Steps } from './steps.js'
import { canBeSettled, endingOf, idOf, kindOf, queryOf, workOf } from './work.js'

type Resolution = Extract<Order, { path: 'requests/resolve' }>['body']
type Making = (seen: Request, search: Search<Request>) => Change

function parseJson (text: string, what: string): unknown {
  try {
    return JSON.parse(text)
  } catch (cause) {
    throw new Mistake(`${what} is not JSON: ${cause instanceof Error ? cause.message : ''}`)
  }
}

/** A value is stored as JavaScript reads it, which rounds a number with over 15 digits. */
function exactValue (text: string): unknown {
  const value = parseJson(text, 'The value')
  const numbers = text.replace(/"(?:[^"\\]|\\.)*"/g, '').match(/\d[\d.eE+-]*/g) ?? []
  const isRounded = (number: string): boolean => Number(number) > Number.MAX_SAFE_INTEGER
    || (number.replace(/e.*|\./gi, '').replace(/^0+|0+$/g, '').length > 15 && String(Number(number)) !== number)
  const rounded = numbers.find(isRounded)
  if (rounded === undefined) return value
  throw new Mistake(`The number ${rounded} cannot be kept exactly. Put it in quotes to keep it as text.`)
}

/** The body is sent as it was typed, so that no number in it is rounded. */
function responseOf ({ status, type = '', body = '' }: Form): Resolution['response'] {
  if (body.trim() === '') return { statusCode: Number(status) }
  if (['204', '205', '304'].includes(String(status))) throw new Mistake(`A ${status} is sent without a body.`)
  if (/json/i.test(type)) parseJson(body, 'The body')
  return { statusCode: Number(status), headers: { 'content-type': type.trim() }, body }
}

function wordsFor (seen: Request, found: Answer<'request'>['found']): string {
  if (found === undefined) return 'The ID is free, so the next retry runs the work.'
  if (found.resolved) return `The ID has been ${endingOf(found)}, and retries get that answer.`
  const who = found.attempt === seen.attempt ? 'The work' : 'A retry has run the work again. It'
  if (found.state === 'running') return `${who} is running now.`
  const when = found.since === undefined ? '' : ` at ${timeOf(found.since)}`
  const sequel = found.state === 'unknown' ? 'how it ended is unknown' : 'retries get that answer'
  return `${who} ${endingOf(found)}${when}, and ${sequel}.`
}

function about (seen: Request, search: Search<Request>, make: Making): Pick<Change, 'facts' | 'look' | 'record'> {
  const { id, route, scope, constraints, since } = seen
  const state = `${endingOf(seen)}${since === undefined ? '' : ` at ${timeOf(since)}`}`
  return {
    facts: { Route: route ?? 'dedupe.run', Scope: scope, ...constraints, Work: state },
    async look () {
      const { found, now } = await get('request', queryOf(seen))
      const request = found && { id, route, scope, constraints, ...found }
      search.put(idOf(seen), request, now)
      return {
        asSeen: found?.attempt === seen.attempt && kindOf(found) === kindOf(seen),
        words: wordsFor(seen, found),
        anew: request && canBeSettled(request) && make(request, search)
      }
    },
    record: { search: id, concerns: ({ target }) => target.id === id && idOf({ ...target, id }) === idOf(seen) }
  }
}

function warningFor ({ cause, failed }: Request): string {
  if (failed) return 'Failed work may have had its effect, as when a provider charges a card and then times out.'
  const why = cause === 'timeout' ? 'A time-out only asks work to stop' : 'Its instance may only be frozen'
  return `${why}, so the work may still be running and have its effect later.`
}

export const resolving: Making = (seen, search) => ({
  ...about(seen, search, resolving),
  title: <>Record how <Id>{seen.id}</Id> ended?</>,
  effects: [
    `${warningFor(seen)} Look it up first where it has its effect, such as at your payment provider.`,
    'Every retry will get this answer, and the work will not run again. You cannot change it here afterwards.'
  ],
  details: (
    <>
      {seen.route === undefined ? <LongField name="value" label="Value, as JSON" required /> : (
        <>
          <Field name="status" label="Status" type="number" min={200} max={599} hint="Such as 200 or 201." required />
          <Field name="type" label="Content type" defaultValue="application/json; charset=utf-8" required />
          <LongField name="body" label="Body" />
        </>
      )}
      <Steps query={queryOf(seen)} open />
    </>
  ),
  startsInForm: true,
  verb: 'Resolve',
  order (form) {
    const outcome = form.value === undefined ? { response: responseOf(form) } : { value: exactValue(form.value) }
    return { path: 'requests/resolve', body: { ...workOf(seen), attempt: seen.attempt, ...outcome } }
  },
  doubt: ({ status, body }) =>
    body?.trim() === '' && status !== '204' && `Every retry will get a ${status} with an empty body.`,
  done: `Resolved ${seen.id}.`
})

export const forgetting: Making = (seen, search) => ({
  ...about(seen, search, forgetting),
  title: <>Forget <Id>{seen.id}</Id>?</>,
  effects: [
    'The next retry runs the work again. Do this only if you know that it had no effect, since a payment that went '
    + 'through would be made twice.',
    warningFor(seen)
  ],
  details: <Steps query={queryOf(seen)} open />,
  verb: 'Forget',
  danger: true,
  order () {
    const only = seen.failed ? 'failed' : 'unknown'
    return { path: 'requests/forget', body: { ...workOf(seen), attempt: seen.attempt, only } }
  },
  done: `Forgot ${seen.id}.`
})
