// Runs every action with a second operator who gets there first, with a lost answer, and with a Redis that hangs.
import t from 'tap'
import { deferred } from '../../core/common/promises.js'
import { lookAt, openPage } from '../support/browser.js'
import { until } from '../support/until.js'
import { ACTIONS } from './actions.js'
import { startFleet } from './fleet.js'

t.setTimeout(900_000)
const context = (await openPage(t)).context()

/** Opens the action's dialog for an operator, and fills it in. */
async function ask (t, fleet, action, operator: 'ann' | 'bob') {
  const page = await context.newPage()
  t.teardown(() => page.close())
  const view = lookAt(page)
  await fleet.open(page, action.screen, operator === 'ann' ? fleet.victim : fleet.rival)
  await view.button(action.button).click()
  await action.fill?.(page, operator)
  return { page, ...view, submit: () => view.confirm(action.verb ?? action.button.split(' ')[0]) }
}

const isChange = (route) => route.request().method() === 'POST'

const SITUATIONS = {
  async 'a second operator gets there first' (t, fleet, action) {
    const [ann, bob] = [await ask(t, fleet, action, 'ann'), await ask(t, fleet, action, 'bob')]
    await bob.submit()
    await bob.shows('#notice', action.done)
    await action.meanwhile?.(fleet)
    const [state, charges] = [await action.state(fleet), fleet.charges.length]

    await ann.submit()
    await ann.says('#ending', /^Nothing was changed\./)
    await ann.says('#standing', action.instead)
    if (charges > 0) await fleet.pay(fleet.charges[0])
    t.same([await action.state(fleet), fleet.charges.length, await fleet.recorded()], [state, charges, ['bob']])
  },

  async 'the answer is lost' (t, fleet, action) {
    const ann = await ask(t, fleet, action, 'ann')
    const connection = deferred()
    await ann.page.route('**/api/**', async (route) => {
      if (!isChange(route)) return connection.promise.then(() => route.continue()).catch(() => {})
      await route.fetch()
      await route.abort()
    })
    await ann.submit()
    await ann.says('#ending', /^This may have been done\. The server does not answer\.$/)
    connection.resolve()
    await ann.shows('#notice', action.done)
    t.same([await action.state(fleet), await fleet.recorded()], [action.made, ['ann']])
  },

  async 'the request is held up, and arrives after the second try' (t, fleet, action) {
    const ann = await ask(t, fleet, action, 'ann')
    let late
    await ann.page.route('**/api/**', (route) => {
      if (!isChange(route) || late !== undefined) return route.continue()
      const request = route.request()
      late = { method: 'POST', url: request.url(), headers: request.headers(), payload: request.postData() }
      return route.abort()
    })
    await ann.submit()
    await ann.says('#standing', /^So far it has not been\./)
    t.notSame(await action.state(fleet), action.made)
    await ann.confirm('Try again')
    await ann.shows('#notice', action.done)
    t.same(await action.state(fleet), action.made)

    await action.meanwhile?.(fleet)
    const state = await action.state(fleet)
    const answer = await fleet.victim.inject({ ...late, headers: { 'content-type': 'application/json' } })
    t.ok([200, 409].includes(answer.statusCode))
    t.same([await action.state(fleet), await fleet.recorded()], [state, ['ann']])
  },

  async 'Redis hangs before the change' (t, fleet, action) {
    const ann = await ask(t, fleet, action, 'ann')
    fleet.proxy.blackHole()
    await ann.submit()
    await ann.says('#ending', /^This may have been done\./)
    await ann.says('dialog .reading', /^This could not be read\./)
    fleet.proxy.restore()
    await ann.says('#standing', /^So far it has not been\./)
    t.notSame(await action.state(fleet), action.made)
    await until(async () => (await fleet.recorded()).length === 1, 20_000)
    await ann.confirm('Try again')
    await ann.shows('#notice', action.done)
    t.same([await action.state(fleet), await fleet.recorded()], [action.made, ['ann?', 'ann']])
  },

  async 'Redis makes the change, and then hangs' (t, fleet, action) {
    const ann = await ask(t, fleet, action, 'ann')
    fleet.proxy.hangAfter(action.operation)
    await ann.submit()
    await ann.says('#ending', /^This may have been done\./)
    t.same(await action.state(fleet), action.made)
    fleet.proxy.restore()
    await ann.says('#standing', action.afterwards)
    await until(async () => (await fleet.recorded()).length === 1, 20_000)
    t.same([await action.state(fleet), await fleet.recorded()], [action.made, ['ann?']])
    t.equal(await ann.button('Try again').count(), 0)
  }
}

// Most of the time goes into waiting for time-outs and for the page's next reading.
t.jobs = 4
for (const [situation, run] of Object.entries(SITUATIONS)) {
  for (const [name, action] of Object.entries(ACTIONS)) {
    t.test(`${name}: ${situation}`, { timeout: 120_000 }, async (t) => {
      const fleet = await startFleet(t)
      await action.prepare?.(fleet)
      await run(t, fleet, action)
    })
  }
}
