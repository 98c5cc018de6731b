import { Action, Clock, count, html, Id, SearchBox } from './parts.js'
import { useParameter, useSearch, useTyped } from './reading.js'
import { Results } from './results.js'
import { post } from './server.js'

const ALGORITHMS = { fixed: 'fixed window', sliding: 'sliding window', bucket: 'bucket', calendar: 'calendar' }

const resetting = (key) => ({
  title: html`Reset <${Id}>${key}<//>?`,
  effect: 'All its limits go back to nothing used, also that of a billing month, and any block ends. '
    + 'This cannot be undone.',
  verb: 'Reset',
  danger: true,
  async run () {
    const { changed } = await post('api/quotas/reset', { key })
    return changed ? `Reset ${key}.` : `${key} had nothing counted any more.`
  }
})

/** A bucket may hold more or less than its limit, and a window may have been stored without one. */
function Limit ({ limit: { name, algorithm, used, limit, resetAt }, now, readAt }) {
  const isBucket = algorithm === 'bucket'
  const tone = limit === null || isBucket ? '' : used >= limit ? 'bad' : used >= 0.8 * limit ? 'busy' : ''
  const figures = limit === null ? ' used' : isBucket ? ` used, refills ${count(limit)}` : ` of ${count(limit)}`
  return html`
    <li class="limit ${tone}">
      <span>
        ${name !== null && html`<b><${Id}>${name}<//></b> `}<span class="note">${ALGORITHMS[algorithm]}</span>
      </span>
      <span><b>${count(used)}</b>${figures}</span>
      ${limit !== null && html`<progress max=${limit} value=${used} aria-label=${name ?? ALGORITHMS[algorithm]} />`}
      <small>clear in <${Clock} down ms=${resetAt - now} readAt=${readAt} /></small>
    </li>`
}

export function Quotas () {
  const [text, setText] = useParameter('prefix')
  const prefix = useTyped(text)
  const search = useSearch('api/quotas', { prefix }, ({ key }) => key)
  const draw = ({ key, limits, blockedUntil }) => html`
    <section key=${key} class="card" tabindex="-1" aria-label=${key}>
      <div class="head">
        <h2><${Id}>${key}<//></h2>
        <${Action} action="quotas:reset" label="Reset ${key}" question=${() => resetting(key)}>Reset<//>
      </div>
      ${blockedUntil !== undefined && html`
        <p>Blocked for another <${Clock} down ms=${blockedUntil - search.now} readAt=${search.readAt} />.</p>`}
      <ul class="limits">
        ${limits.map((limit) => html`<${Limit} limit=${limit} now=${search.now} readAt=${search.readAt} />`)}
      </ul>
    </section>`
  return html`
    <${Results} search=${search} keyOf=${({ key }) => key} draw=${draw}
      none=${prefix ? 'No such key has anything counted.' : 'No key has anything counted.'}>
      <${SearchBox} label="Keys that start with" value=${text} onChange=${setText} />
    <//>`
}
