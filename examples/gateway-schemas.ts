// What the routes of gateway.ts accept and answer. Their guards describe their own headers and refusals.
import { Type } from '@sinclair/typebox'
import { answer, refusal, userParams } from './schemas.js'

export const completionSchema = {
  tags: ['gateway'],
  summary: 'Complete a prompt',
  description: 'The prompt "busy" makes the provider ask for a pause of 2 s.',
  params: userParams,
  body: Type.Object({
    prompt: Type.String({ maxLength: 1000 }),
    batch: Type.Optional(Type.Boolean({ description: 'Whether the call lets interactive ones go first.' }))
  }, { examples: [{ prompt: 'Hello' }] }),
  response: {
    200: answer('The completion and its cost.', { text: Type.String(), tokens: Type.Integer() }, {
      text: 'You said: Hello', tokens: 15
    }),
    503: refusal('The provider is busy, or too many calls are waiting for it.', { message: 'The model is busy.' })
  }
}

export const loginSchema = {
  tags: ['gateway'],
  summary: 'Check a key',
  description: 'Five wrong keys lock your address out for 15 minutes.',
  body: Type.Object({ key: Type.String() }, { examples: [{ key: 'open sesame' }] }),
  response: {
    200: answer('The key is right.', { ok: Type.Boolean() }, { ok: true }),
    401: refusal('The key is wrong.', { message: 'That key is wrong.' })
  }
}
