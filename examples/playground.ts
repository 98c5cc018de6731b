// A page on which a visitor plays several users. It draws what `/board` says, and acts through the title routes.
import { readFile } from 'node:fs/promises'
import { fileURLToPath } from 'node:url'
import { build } from 'esbuild'
import type { FastifyInstance } from 'fastify'
import { board } from './board.js'

const pageFile = (name: string): string => fileURLToPath(new URL(`page/${name}`, import.meta.url))

export async function playground (app: FastifyInstance): Promise<void> {
  const [html, css, { outputFiles: [script] }] = await Promise.all([
    readFile(pageFile('index.html')),
    readFile(pageFile('style.css')),
    build({
      entryPoints: [pageFile('main.tsx')],
      bundle: true,
      format: 'esm',
      jsx: 'automatic',
      jsxImportSource: 'preact',
      write: false
    })
  ])

  app.get('/', (_request, reply) => reply.type('text/html; charset=utf-8').send(html))
  app.get('/style.css', (_request, reply) => reply.type('text/css; charset=utf-8').send(css))
  app.get('/main.js', (_request, reply) => reply.type('text/javascript; charset=utf-8').send(script?.text))
  await app.register(board)
}
