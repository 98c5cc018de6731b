import { Field } from './dialog.js'
import { Action, Clock, html, Id, Pill, SearchBox } from './parts.js'
import { useParameter, useSearch, useTyped } from './reading.js'
import { Choice, Results } from './results.js'
import { post } from './server.js'

const STATES = { unknown: ['Unknown', 'bad'], running: ['Running', 'busy'], kept: ['Kept', 'good'] }
const CHOICES = [['', 'Any state'], ...Object.entries(STATES).map(([state, [name]]) => [state, name])]

/** Empty constraints name the listed record, whereas none at all could be taken for those of the route. */
const nameOf = ({ id, route, scope, constraints = route && {} }) => ({ id, route, scope, constraints })
const idOf = (entry) => JSON.stringify(nameOf(entry))
const byUrgency = ({ state, id }) => `${Object.keys(STATES).indexOf(state)} ${id}`

function parseJson (text, what) {
  try {
    return JSON.parse(text)
  } catch (cause) {
    throw new Error(`${what} is not JSON: ${cause.message}`, { cause })
  }
}

/** The body is sent as it was typed, so that no number in it is rounded. */
function responseOf ({ status, type, body }) {
  if (body.trim() === '') return { statusCode: Number(status) }
  if (/json/i.test(type)) parseJson(body, 'The body')
  return { statusCode: Number(status), headers: { 'content-type': type.trim() }, body }
}

const resolving = ({ id, route, ...place }) => ({
  title: html`Record how <${Id}>${id}<//> ended?`,
  effect: 'Look it up first where the work has its effect, such as at your payment provider. Every retry will get this '
    + 'answer, and the work will not run again. It cannot be changed here afterwards.',
  fields: route === undefined
    ? html`<${Field} as="textarea" name="value" label="Value, as JSON" rows="4" required spellcheck=${false} />`
    : html`
      <${Field} name="status" label="Status" type="number" min="200" max="599" defaultValue="200" required />
      <${Field} name="type" label="Content type" defaultValue="application/json; charset=utf-8" required />
      <${Field} as="textarea" name="body" label="Body" rows="4" spellcheck=${false} />`,
  verb: 'Resolve',
  async run (form) {
    const outcome = route === undefined ? { value: parseJson(form.value, 'The value') } : { response: responseOf(form) }
    const { changed } = await post('api/requests/resolve', { id, route, ...place, ...outcome })
    return changed ? `Resolved ${id}.` : `The outcome of ${id} was no longer unknown, so nothing was changed.`
  }
})

const forgetting = ({ id, ...place }) => ({
  title: html`Forget <${Id}>${id}<//>?`,
  effect: 'The next retry runs the work again. Do this only if you know that it had no effect: a payment that went '
    + 'through would be made twice.',
  verb: 'Forget',
  danger: true,
  async run () {
    const { changed } = await post('api/requests/forget', { id, ...place })
    return changed ? `Forgot ${id}.` : `The outcome of ${id} was no longer unknown, so nothing was changed.`
  }
})

function Entry ({ entry, now, readAt }) {
  const { id, route, scope, constraints = {}, state, expiresAt } = entry
  const work = nameOf(entry)
  const [name, tone] = STATES[state]
  return html`
    <section class="card row" tabindex="-1" aria-label=${id}>
      <${Pill} tone=${tone}>${name}<//>
      <span class="main">
        <b><${Id}>${id}<//></b>
        <small>${route === undefined ? 'dedupe.run' : html`<${Id}>${route}<//> for <${Id}>${scope}<//>`}</small>
        ${Object.entries(constraints).map(([what, value]) => html`<small>${what} <${Id}>${value}<//></small>`)}
      </span>
      ${state !== 'running' && html`
        <span class="note">free in <${Clock} down ms=${expiresAt - now} readAt=${readAt} /></span>`}
      ${state === 'unknown' && html`
        <span class="actions">
          <${Action} action="dedupe:resolve" label="Resolve ${id}" question=${() => resolving(work)}>Resolve<//>
          <${Action} action="dedupe:forget" label="Forget ${id}" question=${() => forgetting(work)}>Forget<//>
        </span>`}
    </section>`
}

export function Requests () {
  const [text, setText] = useParameter('prefix')
  const [state, setState] = useParameter('state')
  const query = { prefix: useTyped(text), state }
  const search = useSearch('api/requests', query, idOf)
  const draw = (entry) => html`<${Entry} key=${idOf(entry)} entry=${entry} now=${search.now} readAt=${search.readAt} />`
  return html`
    <${Results} search=${search} keyOf=${byUrgency} draw=${draw}
      none=${query.prefix || state ? 'No such ID is taken.' : 'No work is running, and no outcome is kept.'}>
      <${SearchBox} label="IDs that start with" value=${text} onChange=${setText} />
      <${Choice} label="State" value=${state} onChange=${setState} options=${CHOICES} />
    <//>`
}
