import { type Outcome, OutcomeKind } from './outcomes.js'

// The outcome for an HTTP response is its kind, a line of JSON and then the body. That is part of the stored format.
// Guards write and read these outcomes. The codec is in core/ because a worker can also look at one and resolve one.

export type ResponseHeaders = Record<string, string | number | string[] | undefined>

export interface StoredResponse<Notes> {
  statusCode: number
  headers: ResponseHeaders
  /** `null` stands for a stream that was not sent, as in the answer to a HEAD request. */
  body: string | Buffer | null | undefined
  /** What a guard needs to know for a replay, besides the response. Most responses have no notes. */
  notes: Notes | undefined
}

type Body = StoredResponse<unknown>['body']
type BodyForm = 'text' | 'base64' | 'none' | 'unsent'
type Head<Notes> = [statusCode: number, headers: ResponseHeaders, form: BodyForm, notes?: Notes]

function formOf (body: Body): BodyForm {
  if (body === undefined) return 'none'
  if (body === null) return 'unsent'
  return typeof body === 'string' ? 'text' : 'base64'
}

function bodyOf (form: BodyForm, text: string): Body {
  if (form === 'none') return undefined
  if (form === 'unsent') return null
  return form === 'text' ? text : Buffer.from(text, form)
}

export function writeResponse<Notes> ({ statusCode, headers, body, notes }: StoredResponse<Notes>): Outcome {
  const head: Head<Notes> = [statusCode, headers, formOf(body)]
  if (notes !== undefined) head.push(notes)
  const text = typeof body === 'string' ? body.toWellFormed() : body?.toString('base64') ?? ''
  return `${OutcomeKind.response}${JSON.stringify(head)}\n${text}`
}

/** Gives nothing for an outcome of another kind. */
export function readResponse<Notes> (outcome: Outcome): StoredResponse<Notes> | undefined {
  if (!outcome.startsWith(OutcomeKind.response)) return undefined
  const headEnd = outcome.indexOf('\n')
  const [statusCode, headers, form, notes]: Head<Notes> = JSON.parse(outcome.slice(1, headEnd))
  return { statusCode, headers, body: bodyOf(form, outcome.slice(headEnd + 1)), notes }
}

/** Reads a response's status from the first characters of its outcome. Gives nothing for another kind of outcome. */
export function statusIn (outcomeStart: string): number | undefined {
  const opening = `${OutcomeKind.response}[`
  return outcomeStart.startsWith(opening) ? parseInt(outcomeStart.slice(opening.length)) : undefined
}
