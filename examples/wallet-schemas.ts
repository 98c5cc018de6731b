// What the routes of wallet.ts accept and answer. Their guard describes the Idempotency-Key header itself.
import { Type } from '@sinclair/typebox'
import { answer, refusal } from './schemas.js'

// The minimum also refuses `true`, which Fastify's validator would turn into 1.
const cents = Type.Integer({ minimum: 2, maximum: 1_000_000 })
const name = Type.String({ minLength: 1, maxLength: 100, pattern: '^[^\\u0000]*$', examples: ['ada'] })
const balance = Type.Integer({ description: 'What the wallet has now, in cents.' })

const common = { tags: ['wallet'], params: Type.Object({ userId: name }) }
const tooLittle = refusal('The wallet has too little. After a top-up, the same key works.', {
  statusCode: 402, error: 'Payment Required', message: 'The wallet has too little for this'
})

export const read = {
  ...common,
  summary: 'Get the balance',
  response: { 200: answer('The balance, which is 0 for a new user.', { balance }, { balance: 0 }) }
}

export const topUp = {
  ...common,
  summary: 'Charge a card and fill the wallet',
  body: Type.Object({ cents }, { examples: [{ cents: 500 }] }),
  response: {
    201: answer('The card was charged.', { chargeId: Type.String(), balance }, { chargeId: 'ch_9f2c', balance: 500 })
  }
}

export const transfer = {
  ...common,
  summary: 'Send money to another wallet, after a top-up',
  body: Type.Object({ to: name, cents }, { examples: [{ to: 'bob', cents: 30 }] }),
  response: { 200: answer('The money was sent.', { balance }, { balance: 470 }), 402: tooLittle }
}

export const buyImage = {
  ...common,
  summary: 'Buy an image, after a top-up',
  response: {
    200: answer('The image was paid for.', { balance, image: Type.String() }, { balance: 445, image: '9f2c.png' }),
    402: tooLittle
  }
}
