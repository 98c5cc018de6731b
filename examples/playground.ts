// A page on which a visitor plays several users. Its script, in page/, is built on fastify-coordination/client.
import { readFile } from 'node:fs/promises'
import { fileURLToPath } from 'node:url'
import { build } from 'esbuild'
import type { FastifyInstance } from 'fastify'
import { holdMs, taskMs } from './titles.js'

const TITLES = ['A', 'B', 'C']

const pageFile = (name: string): string => fileURLToPath(new URL(`page/${name}`, import.meta.url))

export async function playground (app: FastifyInstance): Promise<void> {
  const [html, css, { outputFiles: [script] }] = await Promise.all([
    readFile(pageFile('index.html')),
    readFile(pageFile('style.css')),
    build({ entryPoints: [pageFile('main.js')], bundle: true, format: 'esm', write: false })
  ])

  app.get('/', (_request, reply) => reply.type('text/html; charset=utf-8').send(html))
  app.get('/style.css', (_request, reply) => reply.type('text/css; charset=utf-8').send(css))
  app.get('/main.js', (_request, reply) => reply.type('text/javascript; charset=utf-8').send(script?.text))

  // Everyone's turns, which a real app would show to its operators alone.
  app.get('/board', async () => {
    const [{ paused, titles }, lines] = await Promise.all([
      app.titleQueue.list(),
      Promise.all(TITLES.map((titleId) => app.titleQueue.line(titleId, { limit: 8 })))
    ])
    const summaryOf = (titleId: string): object =>
      titles.find((title) => title.titleId === titleId) ?? { titleId, holders: [], preparing: [], waiting: 0 }
    return {
      taskMs,
      holdMs,
      paused,
      titles: TITLES.map((titleId, index) => ({ ...summaryOf(titleId), line: lines[index] }))
    }
  })
}
