import swagger from '@fastify/swagger'
import { Validator } from '@seriousme/openapi-schema-validator'
import tap from 'tap'
import { titleAdminRoutes, titleRoutes } from '../../index.js'
import { anyone } from './admin-support.js'
import { bareApp, userFromHeader } from './support.js'

for (const openapi of ['3.0.3', '3.1.0']) {
  tap.test(`two queues under two prefixes make a valid and complete OpenAPI ${openapi} document`, async (t) => {
    const { app } = await bareApp(t, { maxHold: '5m' })
    await app.register(swagger, { openapi: { openapi } })
    for (const [prefix, queue] of [
      ['/films', app.titleQueue],
      ['/devices', app.createTitleQueue('devices', { maxHold: '5m' })]
    ] as const) {
      await app.register(titleRoutes, { prefix, queue, user: userFromHeader })
      await app.register(titleAdminRoutes, { prefix: `${prefix}/admin`, queue, openapi: true, ...anyone })
    }
    await app.ready()

    const document = JSON.parse(JSON.stringify(app.swagger()))
    t.strictSame(await new Validator().validate(document), { valid: true })

    const operations = Object.values(app.swagger().paths ?? {}).flatMap((path) => Object.values(path))
    t.equal(operations.length, 2 * (5 + 15))
    t.equal(new Set(operations.map(({ operationId }) => operationId)).size, operations.length)
    const refusal = { description: String, content: { 'application/json': Object } }
    for (const operation of operations) {
      t.match(
        operation,
        { operationId: String, summary: String, tags: [String], responses: { 403: refusal, 503: refusal } },
        operation.operationId
      )
    }
  })
}
