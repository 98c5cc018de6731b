// What the samples take for granted: an app, and the reader's own code.
import '@fastify/csrf-protection'
import '@fastify/postgres'
import type { FastifyInstance, FastifyRequest } from 'fastify'

declare module 'fastify' {
  interface FastifyRequest {
    user: { id: string, role: string }
    jwtVerify (): Promise<void>
  }
}

type Handler = (request: FastifyRequest) => Promise<object>
interface Fenced { fence: number, signal?: AbortSignal }
interface Product { id: string, name: string }

declare global {
  const app: FastifyInstance
  const coordination: typeof import('fastify-coordination').default
  const titleRoutes: typeof import('fastify-coordination').titleRoutes
  const titleAdminRoutes: typeof import('fastify-coordination').titleAdminRoutes
  const lab: FastifyInstance['titleQueue']
  const redis: import('ioredis').Redis

  const sku: string, userId: string, token: string, from: string, to: string
  const amount: number

  const authenticate: (request: FastifyRequest) => Promise<void>
  const pay: Handler, report: Handler, scan: Handler

  const stock: { sell (sku: string, under: Fenced): Promise<void> }
  const ledger: { transfer(from: string, to: string, amount: number, ...fences: (number | undefined)[]): Promise<void> }
  const mailer: { sendBatch (signal: AbortSignal): Promise<void> }
  const device: {
    assign (turn: { userId: string, titleId: string }, signal: AbortSignal): Promise<void>
    wipe (unit: string, signal: AbortSignal): Promise<void>
    test (unit: string, signal: AbortSignal): Promise<void>
  }
  const chat: { send (text: string, signal: AbortSignal): Promise<void> }
  function ship (orderId: string, fence: number | undefined): Promise<object>
  function charge (userId: string, key: string | undefined): Promise<object>
  function play (under: Fenced): Promise<void>
  function writeReport (under: Fenced): Promise<void>
  function runTests (signal: AbortSignal): Promise<void>
  function withOldLock<T> (key: string, work: () => Promise<T>): Promise<T>

  // The guides.
  const billing: {
    cardOf (userId: string): Promise<string>
    charge (card: string, cents: number, options: { idempotencyKey: string }): Promise<{ id: string, cents: number }>
  }
  const images: { draw (prompt: unknown, options: { idempotencyKey: string }): Promise<string> }
  const model: {
    answer (prompt: unknown, options: { maxTokens: number, onText?: (text: string) => void }):
    Promise<{ text: string, tokens: number }>
  }
  const smsProvider: { send (to: string, text: string): Promise<Response> }
  const accounts: { signIn (name: string, password: string): Promise<object | undefined> }
  const cache: { get (key: string): Promise<Product | undefined>, set (key: string, value: Product): Promise<void> }
  const catalogue: { load (id: string, signal: AbortSignal): Promise<Product> }
  const inventory: {
    read (sku: string, fence: number): Promise<number>
    write (sku: string, count: number, fence: number): Promise<void>
  }
  function verifySignature (request: FastifyRequest): Promise<void>
  function applyEvent (tx: import('pg').PoolClient, event: { id: string }): Promise<void>
  function accountOf (request: FastifyRequest): { id: string, plan: 'free' | 'pro', subscribedAt: Date }
  function wasCharged (userId: string, orderId: string): Promise<boolean>
  function sendInvoices (dueBy: Date, signal: AbortSignal): Promise<void>
}
