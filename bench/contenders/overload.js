// One instance of the built suite, for `npm run bench:overload`.

import { suiteApp } from './connections.js'
import { bystanders } from './overload/bystanders.js'
import { crowds } from './overload/crowds.js'
import { fallback, guardedRoutes } from './overload/fallback.js'
import { features } from './overload/features.js'
import { Journal } from './overload/journal.js'
import { loads } from './overload/loads.js'

function liveHeapMb () {
  globalThis.gc()
  const { heapUsed, external } = process.memoryUsage()
  return (heapUsed + external) / 2 ** 20
}

export async function start ({ url, feature, bytes = 0 }) {
  const app = await guardedRoutes(await suiteApp({ url })).ready()
  const journal = new Journal()
  const weights = []
  let weighing
  return {
    ...loads(features[feature](app, { bytes, journal }), journal),
    ...bystanders(app, journal),
    ...crowds(app, journal),
    ...fallback(app),
    liveHeapMb,
    peakHeapMb: () => journal.peakHeapMb,
    startWeighing (everyMs) {
      weighing = setInterval(() => weights.push(liveHeapMb()), everyMs)
    },
    stopWeighing () {
      clearInterval(weighing)
      return weights
    }
  }
}
