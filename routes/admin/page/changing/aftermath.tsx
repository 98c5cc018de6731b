import type { VNode } from 'preact'
import { useEffect, useLayoutEffect, useRef } from 'preact/hooks'
import { Deed } from '../parts/recorded.js'
import { Shown, Why } from '../reading/doubt.js'
import { useRead } from '../reading/read.js'
import { type Failure, get } from '../server.js'
import { timeOf } from '../words.js'
import type { Change } from './change.js'

/** A change was refused because its target is no longer as seen, or else a failure has left it in doubt. */
export type Ending = 'refused' | Failure

interface AftermathProps {
  change: Change
  changeId: string
  ending: Ending
  onDone (): void
  onClose (): void
  onRetry (): void
  onAnew (change: Change): void
}

/** Shows how the target really stands, for as long as the dialog is open. A request may still arrive late. */
export function Aftermath ({ change, changeId, ending, onDone, onClose, onRetry, onAnew }: AftermathProps): VNode {
  const reading = useRead(async () => {
    const [standing, { actions }] = await Promise.all([change.look(), get('actions', { search: change.record.search })])
    return { standing, actions: actions.filter(change.record.concerns) }
  }, changeId)
  const { standing, actions = [] } = reading.data ?? {}
  const last = actions.find((action) => action.changeId !== changeId)
  const isDone = actions.some((action) => action.changeId === changeId && !action.unconfirmed)
  useEffect(() => {
    if (isDone) onDone()
  }, [isDone])

  const closeButton = useRef<HTMLButtonElement>(null)
  useLayoutEffect(() => closeButton.current?.focus(), [])
  // The request names the state that was seen, so it cannot take effect twice.
  const mayRetry = ending !== 'refused' && standing?.asSeen === true
  const anew = !mayRetry && standing?.anew
  return (
    <>
      <p id="ending" class="banner" role="alert">
        {ending === 'refused' ? <><b>Nothing was changed.</b> Something else came first.</> : (
          <><b>This may have been done.</b> <Why failure={ending} /></>
        )}
      </p>
      <Shown reading={reading}>
        <div id="standing" role="status">
          {standing === undefined ? !reading.failure && <p>Looking it up…</p> : (
            <p>{mayRetry && <b>So far it has not been. </b>}{standing.words}</p>
          )}
          {last && !mayRetry && (
            <p>
              The console's last {last.unconfirmed ? 'try' : 'change'} here was at {timeOf(last.at)}:
              {' '}<Deed recorded={last} />.
            </p>
          )}
        </div>
      </Shown>
      <div class="choices">
        <button type="button" ref={closeButton} onClick={onClose}>Close</button>
        {mayRetry && <button type="button" class="primary" onClick={onRetry}>Try again</button>}
        {anew && <button type="button" class="primary" onClick={() => onAnew(anew)}>Start again</button>}
      </div>
    </>
  )
}
