import { AsyncResource } from 'node:async_hooks'
import {
  type Attributes, createNoopMeter, type Meter, metrics, ProxyTracer, SpanStatusCode, trace, type Tracer
} from '@opentelemetry/api'
import { Duplicate, IdReused, OutcomeUnknown } from './errors.js'
import { isRecord } from './options.js'

const SCOPE = 'fastify-coordination'

const BUCKETS = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800]
const SECONDS = { unit: 's', advice: { explicitBucketBoundaries: BUCKETS } }

/** What is waited for or held. A `slot` is the lease under which a title queue runs a task. A `claim` is on an ID. */
export type Resource = 'lock' | 'redlock' | 'slot' | 'consumer' | 'claim' | 'title' | 'quota'

/** Names the kind of an error. It never uses the message, which may name a key. */
function errorType (error: unknown): string {
  if (isRecord(error) && typeof error.code === 'string' && error.code.startsWith('FST_COORD_')) return error.code
  return error instanceof Error && error.name === 'AbortError' ? error.name : '_OTHER'
}

function duplicateOutcome (error: unknown): Attributes {
  if (error instanceof Duplicate) return { 'coordination.outcome': 'refused' }
  if (error instanceof IdReused) return { 'coordination.outcome': 'reused' }
  if (error instanceof OutcomeUnknown) return { 'coordination.outcome': 'unknown' }
  return { 'coordination.outcome': 'failed', 'error.type': errorType(error) }
}

/** What the features report. Every attribute has a small, fixed set of values, apart from a queue's name. */
class Telemetry {
  readonly #tracer: Tracer
  readonly #waitTime
  readonly #waiters
  readonly #holdTime
  readonly #losses
  readonly #attempts
  readonly #refusals
  readonly #blocks
  readonly #fallbacks
  readonly #lineLength
  readonly #taskTime
  readonly #storeErrors

  constructor (meter: Meter, tracer: Tracer) {
    this.#tracer = tracer
    this.#waitTime = meter.createHistogram('coordination.wait.duration', {
      ...SECONDS,
      description: 'From asking for a lock, a title or a use that may wait, to the answer.'
    })
    this.#waiters = meter.createUpDownCounter('coordination.wait.active', {
      unit: '{wait}',
      description: 'Callers who are waiting in this process.'
    })
    this.#holdTime = meter.createHistogram('coordination.hold.duration', {
      ...SECONDS,
      description: 'From a grant to its release, loss or expiry.'
    })
    this.#losses = meter.createCounter('coordination.lease.losses', {
      unit: '{lease}',
      description: 'Leases and claims that were lost while being renewed.'
    })
    this.#attempts = meter.createCounter('coordination.dedupe.attempts', {
      unit: '{attempt}',
      description: 'Requests and runs with an ID, by outcome.'
    })
    this.#refusals = meter.createCounter('coordination.quota.refusals', {
      unit: '{refusal}',
      description: 'Uses that a quota did not allow.'
    })
    this.#blocks = meter.createCounter('coordination.quota.blocks', {
      unit: '{block}',
      description: 'Blocks that were started on a key.'
    })
    this.#fallbacks = meter.createCounter('coordination.quota.fallbacks', {
      unit: '{use}',
      description: 'Uses that this instance decided alone.'
    })
    this.#lineLength = meter.createGauge('coordination.line.length', {
      unit: '{turn}',
      description: 'The turns that wait in a title queue, on all instances.'
    })
    this.#taskTime = meter.createHistogram('coordination.task.duration', {
      ...SECONDS,
      description: 'One attempt of a prepare or cleanup task.'
    })
    this.#storeErrors = meter.createCounter('coordination.store.errors', {
      unit: '{operation}',
      description: 'Operations that Redis refused or did not answer in time.'
    })
  }

  /** The current async context, for a wait that other code will begin or end. */
  get context (): AsyncResource {
    return new AsyncResource(SCOPE)
  }

  /**
   * Starts the span of a wait. Gives the function that ends it, which takes what interrupted the wait. Both happen in
   * the context of `caller`, since the app's span processors may copy what they find there onto the span.
   */
  waiting (resource: Resource, caller = this.context): (interrupted?: { reason: unknown }) => void {
    const attributes = { 'coordination.resource': resource }
    const span = caller.runInAsyncScope(() => this.#tracer.startSpan(`wait ${resource}`, { attributes }))
    this.#waiters.add(1, attributes)
    return (interrupted) => {
      this.#waiters.add(-1, attributes)
      if (interrupted !== undefined) {
        span.setAttribute('error.type', errorType(interrupted.reason)).setStatus({ code: SpanStatusCode.ERROR })
      }
      caller.runInAsyncScope(() => span.end())
    }
  }

  /** Times a request for `resource`, whose answer is `null` if it was busy. */
  asking (resource: Resource, answer: Promise<unknown>): void {
    const start = performance.now()
    answer.then(
      (held) => this.waited(resource, performance.now() - start, held === null ? 'busy' : 'granted'),
      (error: unknown) => this.waited(resource, performance.now() - start, 'failed', { 'error.type': errorType(error) })
    )
  }

  waited (resource: Resource, ms: number, outcome: string, more?: Attributes): void {
    this.#waitTime.record(ms / 1000, { 'coordination.resource': resource, 'coordination.outcome': outcome, ...more })
  }

  /** Gives the function to call when the hold ends. */
  holding (resource: Resource): () => void {
    const start = performance.now()
    return () => this.held(resource, performance.now() - start)
  }

  held (resource: Resource, ms: number): void {
    this.#holdTime.record(ms / 1000, { 'coordination.resource': resource })
  }

  /** Gives the function to call when the task ends. */
  startingTask (queue: string, kind: 'prepare' | 'cleanup'): (outcome: string) => void {
    const start = performance.now()
    return (outcome) => {
      const attributes = {
        'coordination.queue.name': queue, 'coordination.task': kind, 'coordination.outcome': outcome
      }
      this.#taskTime.record((performance.now() - start) / 1000, attributes)
    }
  }

  /** Counts an attempt at an ID, whose answer is a string if it is the outcome of other work. */
  claiming (answer: Promise<unknown>): void {
    answer.then(
      (given) => this.#attempts.add(1, { 'coordination.outcome': typeof given === 'string' ? 'replayed' : 'claimed' }),
      (error: unknown) => this.#attempts.add(1, duplicateOutcome(error))
    )
  }

  lost (resource: Resource, reason: string): void {
    this.#losses.add(1, { 'coordination.resource': resource, 'coordination.loss.reason': reason })
  }

  quotaRefused (cause: string, observed: boolean): void {
    this.#refusals.add(1, { 'coordination.refusal.cause': cause, 'coordination.quota.observed': observed })
  }

  quotaBlocked (by: 'block' | 'blockFor', observed: boolean): void {
    this.#blocks.add(1, { 'coordination.block.cause': by, 'coordination.quota.observed': observed })
  }

  decidedAlone (outcome: 'allowed' | 'refused' | 'untracked', observed: boolean): void {
    this.#fallbacks.add(1, { 'coordination.outcome': outcome, 'coordination.quota.observed': observed })
  }

  lineLength (queue: string, turns: number): void {
    this.#lineLength.record(turns, { 'coordination.queue.name': queue })
  }

  storeFailed (): void {
    this.#storeErrors.add(1)
  }
}

/**
 * This is unset unless the app has an OpenTelemetry SDK. `telemetry?.held(...)` then costs one check, and evaluates no
 * argument.
 */
export let telemetry: Telemetry | undefined

/** Sets `telemetry` if the app has registered an OpenTelemetry SDK. */
export function detectTelemetry (): void {
  const meter = metrics.getMeter(SCOPE)
  const tracer = trace.getTracer(SCOPE)
  telemetry = meter === createNoopMeter() && tracer instanceof ProxyTracer ? undefined : new Telemetry(meter, tracer)
}
