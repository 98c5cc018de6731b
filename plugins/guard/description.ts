export type HeaderDescriptions = Record<string, { type: 'string' | 'integer', description: string }>

export interface Refusal {
  status: number
  /** The error's code, without `FST_COORD_`. */
  code: string
  /** When the refusal is sent, as a sentence. */
  meaning: string
  /** Whether it can have `Retry-After`. Default: false. */
  retry?: boolean
  /** Whether it has the headers that the guard `sets`. Default: false. */
  sets?: boolean
}

/** What a guard adds to the API of its route. */
export interface GuardDescription {
  /** The request header that the guard reads, if it knows of one. */
  reads?: { name: string, required: boolean, description: string } | undefined
  refusals: Refusal[]
  /** The headers that the guard adds to the route's own responses. */
  sets?: HeaderDescriptions
}

/** The refusals that several kinds of guard have. */
export const UNAVAILABLE = {
  store: { status: 503, code: 'STORE_UNAVAILABLE', meaning: 'The coordination store is unavailable.', retry: true },
  line: { status: 503, code: 'TOO_MANY_WAITERS', meaning: 'Too many requests are waiting.', retry: true }
} satisfies Record<string, Refusal>

/** The description of each guard that has one. */
export const descriptions = new WeakMap<object, GuardDescription>()
