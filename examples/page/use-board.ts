import { useCallback, useEffect, useRef, useState } from 'preact/hooks'
import { readBoard, ServerError } from './server.js'
import type { Board } from './wire.js'

const REFRESH_MS = 400

interface Reading {
  /** The last board that arrived whole. */
  board?: Board
  /** Why there is no newer board, if the last call failed. */
  trouble?: string
}

function troubleOf (error: unknown): string {
  const cause = error instanceof ServerError ? `answers with an error (${error.status})` : 'is not answering'
  return `The server ${cause}, so this may be out of date. Trying again…`
}

/** Reads the server's board again and again, whatever came of the last call. `refresh` reads it at once. */
export function useBoard (): Reading & { refresh: () => Promise<void> } {
  const [reading, setReading] = useState<Reading>({})
  const { current: calls } = useRef({ made: 0, shown: 0 })

  const refresh = useCallback(async () => {
    const number = ++calls.made
    const next: Reading = await readBoard().then((board) => ({ board }), (error) => ({ trouble: troubleOf(error) }))
    // A board that was asked for later may have come first.
    if (number < calls.shown) return
    calls.shown = number
    setReading(({ board }) => ({ board, ...next }))
  }, [calls])

  useEffect(() => {
    let stopped = false
    async function poll (): Promise<void> {
      if (stopped) return
      await refresh()
      setTimeout(poll, REFRESH_MS)
    }
    void poll()
    return () => { stopped = true }
  }, [refresh])

  return { ...reading, refresh }
}
