import tap from 'tap'
import { startApp } from '../support/apps.js'
import { code, turn } from './support.js'

const invalid = (message: RegExp) => ({ ...code('INVALID_OPTION'), message })
const queueWith = async (t, titleQueue) => (await startApp(t, { redis: false, titleQueue })).titleQueue

tap.test('a call that needs a history says what to set', async (t) => {
  const queue = await queueWith(t, {})
  for (const call of [() => queue.history(), () => queue.consumers(), async () => queue.consume('bot', () => {})]) {
    await t.rejects(call(), invalid(/option "history"/))
  }
  t.strictSame(await queue.list(), { version: 0, paused: false, titles: [] })
})

tap.test('a bad option is named', async (t) => {
  for (const [options, message] of [
    [{ format: 2 }, /"format"/],
    [{ units: ['p1'] }, /"units"/],
    [{ units: { A: 'p1' } }, /"units.A" must be an array/],
    [{ units: { A: [''] } }, /"units.A"/],
    [{ units: { A: ['p1', 'p1 '] } }, /"p1" twice/],
    [{ units: { A: ['p1'], a: ['p2'] } }, /"a" twice/],
    [{ units: { A: ['p1'], B: ['p1'] } }, /"p1" is listed under both "A" and "B"/],
    [{ units: { A: Array.from({ length: 1001 }, (_, i) => i) } }, /up to 1000/],
    [{ units: { C: ['p1'] }, titles: ['A'] }, /"C", which is not among "titles"/],
    [{ cleanup: true }, /"cleanup"/],
    [{ history: true }, /"history"/],
    [{ cooldown: 'soon' }, /"cooldown"/],
    [{ history: '1d', maxHistory: 0 }, /"maxHistory"/]
  ]) await t.rejects(queueWith(t, options), invalid(message))

  const queue = await queueWith(t, {})
  for (const priority of [1001, -1001, 0.5, NaN, 'high']) {
    await t.rejects(queue.request(turn('u1'), { priority }), invalid(new RegExp(`"priority".*${priority}`)))
  }
})
