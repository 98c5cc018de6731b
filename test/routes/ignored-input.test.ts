import tap from 'tap'
import { protocols } from '../guards/support.js'
import { ada, routesSite } from './site.js'

for (const protocol of protocols) {
  tap.test(`a pause or resume for less than the whole queue changes nothing, over ${protocol}`, async (t) => {
    const { app, ask } = await routesSite(t, protocol)
    const narrowed: [query: string, body: unknown, named: RegExp][] = [
      ['', { titleId: null }, /titleId/],
      ['', { reason: 'repair', unit: 'p1' }, /unit/],
      ['', { device: 'p1' }, /device/],
      ['', ['A'], /body/],
      ['', 'A', /body/],
      ['?titleId=A', {}, /titleId/],
      ['?title=A', {}, /title/],
      ['?title_ids[]=A', {}, /title_ids/],
      ['?unit=p1', {}, /unit/],
      ['?queue=devices', {}, /queue/]
    ]
    for (const action of ['pause', 'resume'] as const) {
      for (const [query, body, message] of narrowed) {
        const { json } = await ask(`/admin/${action}${query}`, body)
        t.match(json, { statusCode: 400, message }, `${action}${query} ${JSON.stringify(body)}`)
      }
      t.equal((await app.titleQueue.list()).paused, action === 'resume')
      const whole = await ask(`/admin/${action}?access_token=t`, { reason: 'repair', _csrf: 'c' })
      t.strictSame(whole.json, { paused: action === 'pause' }, 'a reason and credentials narrow nothing')
    }
  })

  tap.test(`input that a route would act against is refused by name, over ${protocol}`, async (t) => {
    const { app, ask } = await routesSite(t, protocol)
    const grant = await app.titleQueue.request(ada)
    const cases: [url: string, body: object | undefined, name: string][] = [
      ['/abort-title?fence=1', ada, 'fence'],
      ['/abort-title?titleId=B', ada, 'titleId'],
      ['/admin/kick?fence=1', ada, 'fence'],
      ['/extend-title', { ...ada, by: '10s' }, 'by'],
      ['/extend-title?by=10s', ada, 'by'],
      ['/extend-title', { ...ada, expiresAt: null }, 'expiresAt'],
      ['/request-title', { ...ada, titleId: 'B', hold: '10s' }, 'hold'],
      ['/request-title', { ...ada, titleId: 'B', idleTimeout: false }, 'idleTimeout'],
      ['/request-title', { ...ada, titleId: 'B', unit: 'p3' }, 'unit'],
      ['/request-title?unit=p3', { ...ada, titleId: 'B' }, 'unit'],
      ['/request-title', { ...ada, titleId: 'B', priority: 5 }, 'priority'],
      ['/request-title?wait=20s', { ...ada, titleId: 'B' }, 'wait'],
      ['/admin/titles?titleId=B', undefined, 'titleId'],
      ['/admin/line?titleId=A&userId=bob', undefined, 'userId']
    ]
    for (const [url, body, name] of cases) {
      t.match((await ask(url, body)).json, { statusCode: 400, message: new RegExp(`\\b${name} `) }, url)
    }
    const { titles } = await app.titleQueue.list()
    t.equal(titles.length, 1)
    t.has(titles[0]?.holders, [{ expiresAt: grant.status === 'granted' && grant.expiresAt }])
    const aborted = await ask('/abort-title?userId=ada&_=1', { ...ada, note: 'done' })
    t.equal(aborted.json.status, 'released', 'other input passes')
  })
}
