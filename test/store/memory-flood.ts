// Asks an app on its default memory store to keep 25,000 responses of 10 KB, and prints how it answered.
import { randomBytes } from 'node:crypto'
import { Agent, request } from 'node:http'
import { text } from 'node:stream/consumers'
import { getHeapStatistics } from 'node:v8'
import Fastify from 'fastify'
import coordination from '../../index.js'
import { listen } from '../support/listen.js'

const app = Fastify()
await app.register(coordination, { redis: false })
// Each request is another user's, since one user alone is refused before the store is full.
const preHandler = app.dedupe.idempotent({ scope: ({ headers }) => String(headers['idempotency-key']) })
app.post('/', { preHandler }, async () => randomBytes(5120).toString('hex'))
const url = await listen(app)
const agent = new Agent({ keepAlive: true })

function post (id: number): Promise<{ answer: string, body: string }> {
  return new Promise((resolve, reject) => {
    request(url, { agent, method: 'POST', headers: { 'idempotency-key': id } }, async (response) => {
      const { statusCode, headers } = response
      const body = await text(response)
      const refusal = statusCode === 200 ? '' : ` ${JSON.parse(body).code}, retry after ${headers['retry-after']}`
      resolve({ answer: headers['idempotent-replayed'] ? 'replayed' : `${statusCode}${refusal}`, body })
    }).on('error', reject).end()
  })
}

/** The start of each body that was kept, by its ID. */
const kept = new Map<number, number>()
const startOf = (body: string): number => parseInt(body.slice(0, 7), 16)
const answers: Record<string, number> = {}
for (let id = 0; id < 25_000; id++) {
  const { answer, body } = await post(id)
  answers[answer] = (answers[answer] ?? 0) + 1
  if (answer === '200') kept.set(id, startOf(body))
}

let replayed = 0
for (const [id, start] of kept) {
  const { answer, body } = await post(id)
  if (answer === 'replayed' && body.length === 10_240 && startOf(body) === start) replayed++
}
const { problems } = await app.coordination.health()
console.log(JSON.stringify({ answers, replayed, problems, heapLimit: getHeapStatistics().heap_size_limit }))
agent.destroy()
await app.close()
