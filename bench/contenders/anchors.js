// Takes once for each of many accounts, with a billing month of its own or with the calendar's month in UTC.

import { suiteApp } from './connections.js'

const ACCOUNTS = 20_000
const CALLERS = 64
const MONTH = { algorithm: 'calendar', period: 'month', limit: 1e9 }

/** The accounts have subscribed over three years. */
const subscribedAt = (account) => new Date(Date.UTC(2023, 0) + account * 4_730_401)

export async function start (settings) {
  const { quotas } = await (await suiteApp(settings)).ready()
  return {
    /** Gives the microseconds for each take. */
    async takeAll (anchored) {
      const accounts = Array(ACCOUNTS).keys()
      const began = performance.now()
      await Promise.all(Array.from({ length: CALLERS }, async () => {
        for (const account of accounts) {
          const [timeZone, anchor] = anchored ? ['America/New_York', subscribedAt(account)] : []
          const { algorithm, period, limit } = MONTH
          await quotas.take(`${anchored} ${account}`, { algorithm, period, limit, timeZone, anchor })
        }
      }))
      return (performance.now() - began) * 1000 / ACCOUNTS
    }
  }
}
