import { Validator } from '@seriousme/openapi-schema-validator'
import t from 'tap'
import { until } from '../support/until.js'
import { startExample } from './support.js'

interface Schema {
  properties?: Record<string, Schema>
  anyOf?: Schema[]
}

interface Message {
  description?: string
  content?: Record<string, { schema?: Schema, example?: unknown }>
}

interface Operation {
  tags?: string[]
  summary?: string
  parameters?: { in: string, name: string, required?: boolean, example?: string }[]
  requestBody?: Message
  responses: Record<string, Message>
}

interface Document {
  tags: { name: string, description?: string }[]
  paths: Record<string, Record<string, Operation>>
}

/** The playground, the console and the reference itself. */
const UNLISTED = /^\w+ \/(|style\.css|main\.js|board|(admin|viewer|docs)(\/.*)?)$/

t.setTimeout(120_000)
const app = await startExample(t, { TASK_MS: '200' }, new URL('route-list.ts', import.meta.url))
const routes = await app.message<string[]>()
await until(() => app.port !== 0)

async function readDocs () {
  const document: Document = await (await fetch(`${app.url}/docs/json`)).json()
  const operations = Object.entries(document.paths).flatMap(([path, methods]) => {
    return Object.entries(methods).map(([name, operation]) => {
      const method = name.toUpperCase()
      return { ...operation, method, path, name: `${method} ${path}` }
    })
  })
  return { document, operations }
}

const { document, operations } = await readDocs()
const mediaOf = (message?: Message) => Object.values(message?.content ?? {})[0]

/** Sends what "Try it out" sends: each example, and nothing that has none. */
function execute ({ method, path, parameters = [], requestBody }: typeof operations[number]): Promise<Response> {
  const examples = (place: string) => Object.fromEntries(
    parameters.filter((one) => one.in === place && one.example !== undefined).map((one) => [one.name, one.example])
  )
  const url = new URL(path.replace(/\{(\w+)\}/g, (_, name) => encodeURIComponent(examples('path')[name])), app.url)
  url.search = new URLSearchParams(examples('query')).toString()
  const headers = { ...examples('header'), ...requestBody && { 'content-type': 'application/json' } }
  return fetch(url, { method, headers, body: JSON.stringify(mediaOf(requestBody)?.example) })
}

function isDescribed (body: object, { properties = {}, anyOf }: Schema): boolean {
  return anyOf?.some((one) => isDescribed(body, one)) ?? Object.keys(body).every((name) => name in properties)
}

t.test('/docs is valid, and lists every route but those of the playground and the console', async (t) => {
  t.strictSame(await new Validator().validate(structuredClone(document)), { valid: true })
  const expected = routes.filter((route) => !UNLISTED.test(route)).map((route) => route.replace(/:(\w+)/g, '{$1}'))
  t.strictSame(operations.map(({ name }) => name).sort(), expected.sort())
})

t.test('each route has a described tag, a summary, and schemas with examples', async (t) => {
  t.strictSame([...new Set(operations.flatMap(({ tags }) => tags))], document.tags.map(({ name }) => name))
  t.strictSame(document.tags.filter(({ description }) => !description), [])
  for (const { name, summary, parameters = [], requestBody, responses } of operations) {
    const successes = Object.keys(responses).filter((status) => status.startsWith('2')).map((one) => responses[one])
    const lacks = Object.entries({
      'a summary': summary,
      'a response for success': successes.length > 0,
      'a schema for each response': Object.values(responses).every((response) => mediaOf(response)?.schema),
      'an example of success': successes.every((response) => mediaOf(response)?.example),
      'an example of the body': requestBody === undefined || mediaOf(requestBody).example,
      'an example of each required parameter': parameters.every(({ required, example }) => !required || example)
    }).flatMap(([what, has]) => has ? [] : [what])
    t.strictSame(lacks, [], name)
  }
})

t.test('each route succeeds with its own examples, in the document\'s order, and answers as described', async (t) => {
  const bodies: Record<string, object> = {}
  // The streams are run too, since by their turn each of them ends by itself.
  for (const operation of operations) {
    const response = await execute(operation)
    const text = await response.text()
    const type = response.headers.get('content-type').split(';')[0]
    const schema = operation.responses[response.status]?.content[type]?.schema
    t.ok(response.ok && schema, operation.name, { status: response.status, type, text })
    if (type !== 'application/json' || schema === undefined) continue
    bodies[operation.name] = JSON.parse(text)
    t.ok(isDescribed(bodies[operation.name], schema), 'and its schema names every member', { text })
  }

  t.has(bodies, {
    'GET /check-access': { status: 'granted' },
    'POST /abort-title': { status: 'released' },
    'POST /lab/abort-title': { status: 'released' },
    'DELETE /bot/{titleId}/{userId}': { status: 'released' },
    'POST /wallet/{userId}/images': { balance: 445 },
    'GET /chat/{userId}/usage': { used: 30 }
  }, 'the examples build on each other')
  t.has(bodies, { 'POST /unlock': { unlocked: false } }, 'except for a lock\'s handle, which no document can know')
})

t.test('a second Execute replays a payment, and a reload of the page makes a new one', async (t) => {
  const load = async () => (await readDocs()).operations.find(({ name }) => name === 'POST /pay/{userId}')
  const pay = async (operation) => (await (await execute(operation)).json()).chargeId
  const operation = await load()
  const chargeId = await pay(operation)
  t.equal(await pay(operation), chargeId)
  t.not(await pay(await load()), chargeId)
})

t.test('the schemas leave the routes\' refusals as they are', async (t) => {
  const send = async (path: string, headers = {}) => {
    return (await fetch(app.url + path, { method: 'POST', headers })).json()
  }
  t.has(await send('/wallet/eve/images'), { statusCode: 400, code: 'FST_COORD_ID_REQUIRED' })
  t.strictSame(await send('/wallet/eve/images', { 'idempotency-key': 'one' }), {
    statusCode: 402, error: 'Payment Required', message: 'The wallet has too little for this'
  })
  await send('/bot/earl/eve')
  await fetch(`${app.url}/bot/earl/eve`, { method: 'DELETE' })
  t.match(await send('/bot/earl/eve'), { statusCode: 409, code: 'FST_COORD_COOLDOWN', message: String })
})
