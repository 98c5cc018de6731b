import { useEffect, useState } from 'preact/hooks'
import { toFailure } from '../server.js'
import { type Freshness, useCounted } from './freshness.js'
import { listen, type News } from './news.js'

export interface Reading<Data> extends Freshness {
  /** The latest answer. Until `asOf` is set, it may be that to an earlier question. */
  data: Data | undefined
  /** When that answer came. */
  readAt: number
}

/**
 * Keeps asking `read`, which must depend on nothing but the `question`. Only one request runs at a time, and the news
 * that comes during it shares one more.
 */
export function useRead<Data> (
  read: () => Promise<Data>, question: unknown, on: readonly News[] = ['tick', 'acted']
): Reading<Data> {
  const unanswered = { asOf: undefined, askedAt: Date.now(), failure: undefined }
  const [reading, setReading] = useState<Reading<Data>>({ ...unanswered, data: undefined, readAt: 0 })

  useEffect(() => {
    const stopping = new AbortController()
    const update = (news: Partial<Reading<Data>>): void => {
      if (!stopping.signal.aborted) setReading((last) => ({ ...last, ...news }))
    }
    let [isBusy, isOutdated] = [false, false]

    async function refresh (): Promise<void> {
      isOutdated = true
      if (isBusy) return
      isBusy = true
      while (isOutdated && !stopping.signal.aborted) {
        isOutdated = false
        await read().then(
          (data) => update({ data, readAt: Date.now(), asOf: Date.now(), failure: undefined }),
          (error: unknown) => update({ failure: toFailure(error) })
        )
      }
      isBusy = false
    }

    update(unanswered)
    listen(on, () => void refresh(), stopping.signal)
    void refresh()
    return () => stopping.abort()
  }, [JSON.stringify(question)])

  useCounted(reading)
  return reading
}
