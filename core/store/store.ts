import { hostname } from 'node:os'
import type { Logger } from '../common/logger.js'
import version from '../common/version.generated.js'
import { Runtime, type RuntimeSettings } from '../runtime/runtime.js'
import { now } from '../runtime/time.js'

export interface Health {
  /** Whether the store ran a script that writes within `storeTimeout`. */
  ok: boolean
  /** How long the check took. */
  latencyMs: number
  /** What an operator should know, in sentences. It is empty when all is well. */
  problems: string[]
}

/** One app or worker on the store. Times are epoch milliseconds. */
export interface Instance {
  /** The ID by which the holders of locks name this instance. Each start has a new one. */
  id: string
  /** The instance's option `instanceName`. */
  name: string
  /** The version of this package that the instance runs. */
  version: string
  startedAt: number
  /** When the store last heard from the instance. */
  seenAt: number
}

/** How many bytes a store can hold, and how many of them are free. */
export interface Room {
  size: number
  free: number
}

export type Identity = Omit<Instance, 'seenAt'>

export interface InstanceSettings extends RuntimeSettings {
  instanceName?: string | undefined
}

/** The store that the helpers share. */
export interface Coordination {
  /** Where the state is kept. */
  readonly kind: 'memory' | 'redis'
  /** Checks that the store takes writes. It never rejects. */
  health (): Promise<Health>
  /** The instances that have been heard from lately, oldest first. */
  instances (): Promise<Instance[]>
}

/** One instance's access to a store of any kind. Helpers see only this, and the backend that they are given. */
export abstract class Store extends Runtime implements Coordination {
  abstract readonly kind: Coordination['kind']
  /** Whether replicas must confirm a grant. One that comes by message is then only a hint to ask for it. */
  abstract readonly replicated: boolean
  /** How many instances this one last knew to be on the store, itself included. */
  abstract readonly instanceCount: number
  readonly identity: Identity
  /** Each gives the problems of one feature, for `health()`. A check that fails adds none. */
  readonly healthChecks: (() => Promise<string[]>)[] = []
  /** While the store is being connected in the background, this resolves once it can be used. */
  connecting: Promise<void> | undefined

  constructor (log: Logger, settings: InstanceSettings) {
    super(log, settings)
    const { instanceName: name = `${hostname()}:${process.pid}` } = settings
    this.identity = { id: this.instance, name, version, startedAt: Date.now() }
  }

  async instances (): Promise<Instance[]> {
    this.lifecycle.assertUsable()
    return (await this.listInstances()).sort((a, b) => a.startedAt - b.startedAt)
  }

  async health (): Promise<Health> {
    const start = now()
    const ofFeatures = this.healthChecks.map((check) => check().catch(() => []))
    const checks = Promise.all([...ofFeatures, this.database?.problems() ?? []])
    const ok = !this.lifecycle.closed && await this.ping().then(() => true, () => false)
    const latencyMs = Math.round((now() - start) * 100) / 100
    return { ok, latencyMs, problems: [...this.problems(), ...(await checks).flat()] }
  }

  protected abstract listInstances (): Promise<Instance[]>

  /** Resolves if the store takes writes. */
  protected abstract ping (): Promise<void>

  /** What is wrong now, as far as this instance knows. */
  protected abstract problems (): string[]
}
