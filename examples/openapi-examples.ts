// The title routes and the guards describe themselves, but cannot know this app's users, titles and keys. This file
// adds those to the document as examples, so that every route works at /docs without typing.
import { randomUUID } from 'node:crypto'
import type { GrantedStatus } from 'fastify-coordination'

interface Message {
  content?: Record<string, { example?: unknown }>
}

/** The parts of an OpenAPI operation that this file fills in. */
interface Operation {
  tags?: string[]
  description?: string
  parameters?: { in: string, name: string, required?: boolean, example?: unknown }[]
  requestBody?: Message
  responses: Record<string, Message>
}

type Paths = Record<string, Record<string, Operation>>

interface Queue {
  prefix: string
  tag: string
  turn: { titleId: string, userId?: string }
  /** The `x-user` header, for routes that ask pretend-sign-in.ts who is calling. */
  user?: string
}

const QUEUES: Queue[] = [
  { prefix: '', tag: 'titles', turn: { userId: 'ada', titleId: 'A' } },
  { prefix: '/lab', tag: 'lab', turn: { titleId: 'pixel' }, user: 'ada' }
]

/** The title routes in the order of a turn's life, so that each example finds what the one before it has left. */
function stepsOf (titleId: string): { path: string, description?: string, answer: unknown }[] {
  const hold: GrantedStatus = { status: 'granted', titleId, fence: 1, expiresAt: 1767225660000, remainingMs: 60_000 }
  const queued = { status: 'queued', message: `Your request for title ${titleId} has been queued.`, turn: hold }
  return [
    { path: '/request-title', answer: queued },
    { path: '/check-access', description: 'With `wait`, the answer comes once the title is yours.', answer: hold },
    {
      path: '/extend-title',
      description: 'Only a holder may extend, so run the two routes above just before this one.',
      answer: hold
    },
    { path: '/abort-title', answer: { status: 'released', titleId, message: `You have released title ${titleId}.` } },
    {
      path: '/title-events',
      description: 'This page shows the events only once the turn has ended. `curl -N` shows each as it comes.',
      answer: `data: ${JSON.stringify({ status: 'none', titleId, reason: 'released' })}\n\n`
    }
  ]
}

function setExample (message: Message | undefined, example: unknown): void {
  for (const media of Object.values(message?.content ?? {})) media.example = example
}

function titlePaths (paths: Paths, { prefix, tag, turn, user }: Queue): Paths {
  const query: Record<string, string> = { ...turn, wait: '20s' }
  const header = { in: 'header', name: 'x-user', description: 'Who is calling.', schema: { type: 'string' } }
  const ordered: Paths = {}
  for (const { path, description, answer } of stepsOf(turn.titleId)) {
    for (const [method, operation] of Object.entries(paths[prefix + path] ?? {})) {
      setExample(operation.requestBody, turn)
      setExample(operation.responses[200] ?? operation.responses[202], answer)
      const parameters = (operation.parameters ?? []).map((one) => ({ ...one, example: query[one.name] }))
      if (user !== undefined) parameters.push({ ...header, example: user })
      ordered[prefix + path] = { [method]: { ...operation, tags: [tag], description, parameters } }
    }
  }
  return ordered
}

/** Completes a copy of the document, which @fastify/swagger-ui makes each time that it is asked for. */
export function addExamples (document: { paths?: Paths }): object {
  const { paths = {} } = document
  // Each load of the page has new keys, so the first Execute does the work and a second one shows the replay.
  for (const { parameters = [] } of Object.values(paths).flatMap((methods) => Object.values(methods))) {
    for (const one of parameters) if (one.name === 'idempotency-key' && one.required) one.example = randomUUID()
  }
  const titles = QUEUES.flatMap((queue) => Object.entries(titlePaths(paths, queue)))
  const others = Object.entries(paths).filter(([path]) => !titles.some(([taken]) => taken === path))
  return { ...document, paths: Object.fromEntries([...titles, ...others]) }
}
