// Shows how far what is on the page can be trusted.
import type { ComponentChildren, VNode } from 'preact'
import type { Tone } from '../parts/text.js'
import type { Failure } from '../server.js'
import { span } from '../words.js'
import { doubtfulReadings, type Freshness, stateOf, useNow } from './freshness.js'

/** Loading the page again lets the app send the operator to its sign-in. */
export function Why ({ failure }: { failure: Failure | undefined }): VNode {
  return <>{failure?.message}{failure?.needsSignIn && <> <a href="" target="_self">Sign in again</a>.</>}</>
}

/** Shows its children, under a warning if they are old or belong to an earlier question. */
export function Shown ({ reading, children }: { reading: Freshness, children?: ComponentChildren }): VNode {
  const now = useNow()
  const { asOf, failure } = reading
  const state = stateOf(reading, now)
  return (
    <div class={`reading ${state}`}>
      {state !== 'current' && (
        <p class={`banner ${failure ? 'bad' : ''}`}>
          {asOf === undefined ? (failure ? 'This could not be read.' : 'Waiting for the server…') : (
            <>This is <span role="timer">{span(now - asOf)}</span> old.</>
          )}
          {' '}<span role="alert"><Why failure={failure} /></span>
        </p>
      )}
      {children}
    </div>
  )
}

function livenessOf (connected: boolean | undefined, now: number): [text: ComponentChildren, tone: Tone] {
  const doubtful = doubtfulReadings(now)
  if (doubtful.some(({ failure }) => failure?.needsSignIn)) return ['Signed out', 'bad']
  if (connected === false) return ['Reconnecting', 'bad']
  if (doubtful.some(({ failure }) => failure)) return ['Not current', 'bad']
  const oldest = Math.min(...doubtful.map(({ asOf = Infinity }) => asOf))
  if (oldest !== Infinity) return [<>Up to <span role="timer">{span(now - oldest)}</span> old</>, 'busy']
  return connected && doubtful.length === 0 ? ['Live', 'good'] : ['Loading', '']
}

/** The page is live only while it is connected and all that it shows is current. */
export function Liveness ({ connected }: { connected: boolean | undefined }): VNode {
  const [text, tone] = livenessOf(connected, useNow())
  return <p id="connection" class={`pill ${tone}`} role="status">{text}</p>
}
