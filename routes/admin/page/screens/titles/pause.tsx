import type { VNode } from 'preact'
import { Action, type Change } from '../../changing/change.js'
import { Field } from '../../parts/controls.js'
import { Id } from '../../parts/text.js'
import { get } from '../../server.js'
import type { Answer, Pause, RecordedAction } from '../../wire.js'
import { type Pausable, pauseInWords } from '../../words.js'

/** A unit of a title, a title, or with neither the whole queue. */
interface Target {
  queue: string
  titleId?: string | undefined
  unit?: string | undefined
}

/** The queue's pause, and the target's title if it has one. */
type State = Answer<'state'>

export const PAUSE_EFFECT = 'No new task starts, and nobody new gets a title. Holds go on, and a task that is '
  + 'running still ends in its grant.'

const nameOf = ({ queue, titleId, unit }: Target): string => unit ?? titleId ?? `all of queue ${queue}`
const versionOf = ({ title, version }: State): number => title?.version ?? version

function pausableOf ({ unit }: Target, state: State): Pausable | undefined {
  return unit === undefined ? state.title ?? state : state.title?.units?.find((one) => one.unit === unit)
}

/** A title's version covers its units and its settings, so a change to any of them can be why one was refused. */
export function recordOf ({ queue, titleId }: Target): Change['record'] {
  const concerns = ({ action, target }: RecordedAction): boolean =>
    action !== 'titles:kick' && target.queue === queue && target.titleId === titleId
  return { search: titleId ?? queue, concerns }
}

function about (target: Target, seen: State, others: Pause[]): Pick<Change, 'facts' | 'look' | 'record'> {
  const { queue, titleId, unit } = target
  const wasPaused = pausableOf(target, seen)?.paused === true
  return {
    facts: { Queue: queue, Title: unit && titleId, State: pauseInWords(pausableOf(target, seen) ?? {}) },
    async look () {
      const state = await get('state', { titleId, limit: 1 }, queue)
      const found = pausableOf(target, state)
      return {
        asSeen: versionOf(state) === versionOf(seen),
        words: <>It is <Id>{found === undefined ? 'no longer a unit of this title' : pauseInWords(found)}</Id>.</>,
        anew: found && (found.paused === true) === wasPaused && (wasPaused ? resuming : pausing)(target, state, others)
      }
    },
    record: recordOf(target)
  }
}

function pausing (target: Target, seen: State, others: Pause[]): Change {
  const { queue, ...place } = target
  const effect = 'Nobody new gets it until it is resumed. Its holders stay, a task that is running still ends in its '
    + 'grant, and the rest of the queue goes on.'
  return {
    ...about(target, seen, others),
    title: <>Pause <Id>{nameOf(target)}</Id>?</>,
    effects: [place.titleId === undefined ? PAUSE_EFFECT : effect],
    details: <Field name="reason" label="Reason" hint="Other operators see it." maxLength={500} />,
    startsInForm: true,
    verb: 'Pause',
    order: ({ reason }) => ({ path: 'pause', queue, body: { ...place, reason, ifVersion: versionOf(seen) } }),
    done: `Paused ${nameOf(target)}.`
  }
}

/** Names what stays paused above the target or inside it. `others` are the pauses of the whole queue. */
function stillPaused (target: Target, { paused, title }: State, others: Pause[]): { above?: string, inside: string[] } {
  if (title === undefined) return { inside: others.flatMap(({ titleId, unit }) => unit ?? titleId ?? []) }
  const above = paused ? 'the whole queue' : target.unit !== undefined && title.paused ? title.titleId : undefined
  const units = target.unit === undefined ? title.units ?? [] : []
  return { above, inside: units.filter((one) => one.paused).map(({ unit }) => unit) }
}

function resuming (target: Target, seen: State, others: Pause[]): Change {
  const { queue, ...place } = target
  const { above, inside } = stillPaused(target, seen, others)
  const named = `${inside.slice(0, 10).join(', ')}${inside.length > 10 ? ' and more' : ''}`
  return {
    ...about(target, seen, others),
    title: <>Resume <Id>{nameOf(target)}</Id>?</>,
    effects: [
      above === undefined ? 'Those who wait get their turns again.' : (
        <b>Nobody gets it yet, because <Id>{above}</Id> stays paused.</b>
      ),
      inside.length > 0 && <b>These have pauses of their own, which stay: <Id>{named}</Id>.</b>,
      place.titleId !== undefined && 'A cleanup that had failed runs again first.'
    ],
    verb: 'Resume',
    order: () => ({ path: 'resume', queue, body: { ...place, ifVersion: versionOf(seen) } }),
    done: `Resumed ${nameOf(target)}.`
  }
}

interface PauseButtonProps {
  target: Target
  seen: State
  /** For the whole queue: all its pauses. */
  others?: Pause[]
  look?: string
}

export function PauseButton ({ target, seen, others = [], look }: PauseButtonProps): VNode {
  const [verb, change] = pausableOf(target, seen)?.paused ? ['Resume', resuming] : ['Pause', pausing]
  const name = target.unit ?? target.titleId ?? 'the queue'
  return (
    <Action action="titles:pause" label={`${verb} ${name}`} look={look} change={() => change(target, seen, others)}>
      {target.titleId === undefined ? `${verb} ${name}` : verb}
    </Action>
  )
}
