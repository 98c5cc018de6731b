import { createHash } from 'node:crypto'
import type { FastifyReply, FastifyRequest } from 'fastify'
import type { PageData } from './page-data.js'
import files from './page.generated.js'

/** Browsers hash inline text after they have normalised its line ends. */
const normalize = (text: string): string => text.replaceAll('\r\n', '\n')
const hashSource = (text: string): string => `'sha256-${createHash('sha256').update(text).digest('base64')}'`

const style = normalize(files.style)
const script = normalize(files.script)

const withBody = (body: string): string =>
  files.html.replace('</body>', (end) => body + end).replace('</style>', (end) => style + end)

/** Lets the page run its own style and script, talk to its own origin, and nothing else. */
const HEADERS = {
  'content-type': 'text/html; charset=utf-8',
  'content-security-policy': [
    'default-src \'none\'',
    `script-src ${hashSource(script)}`,
    `style-src ${hashSource(style)}`,
    'connect-src \'self\'',
    'img-src data:',
    'base-uri \'none\'',
    'form-action \'none\'',
    'frame-ancestors \'none\'',
    'require-trusted-types-for \'script\''
  ].join('; '),
  'x-frame-options': 'DENY',
  'x-content-type-options': 'nosniff',
  'referrer-policy': 'same-origin'
}

/** Gives the page as one document, so that it needs to know nothing of the path at which it is served. */
export function pageFor (reply: FastifyReply, data: PageData): string {
  reply.headers(HEADERS)
  const attribute = encodeURIComponent(JSON.stringify(data))
  return withBody(`<div id="app" data-page="${attribute}"></div><script type="module">${script}</script>`)
}

function explain (statusCode: number): [heading: string, advice: string] {
  if (statusCode === 401) return ['You are not signed in', 'Sign in to the app, and then load this page again.']
  if (statusCode === 403) return ['You have no access', 'This page is for operators. Ask your team for access.']
  return ['The page could not be served', `The server answered ${statusCode}. Its log says why. Try again in a moment.`]
}

/**
 * The `onSend` hook of a page. It turns a refusal in JSON into one that a person can read. An app that sends its own
 * page or a redirect is left alone.
 */
export async function refuseInWords (request: FastifyRequest, reply: FastifyReply, payload: unknown): Promise<unknown> {
  const isJson = typeof payload === 'string' && /\bjson\b/.test(String(reply.getHeader('content-type')))
  if (reply.statusCode < 400 || !isJson || request.headers.accept?.includes('text/html') !== true) return payload
  const [heading, advice] = explain(reply.statusCode)
  reply.headers(HEADERS)
  return withBody(`<main class="refusal"><h1>${heading}</h1><p>${advice}</p></main>`)
}
