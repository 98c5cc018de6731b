import { type ComponentChildren, createContext, type VNode } from 'preact'
import { useContext } from 'preact/hooks'
import type { Order, RecordedAction, Session } from '../wire.js'

export type Form = Partial<Record<string, string>>

/** How the target of a change really stands. */
export interface Standing {
  /** Whether it is still as the operator saw it, so that the change has not been made. */
  asSeen: boolean
  /** Whole sentences on the state, and on what follows from it. */
  words: ComponentChildren
  /** The same change for this state, if that still makes sense. */
  anew?: Change | false | undefined
}

/** Something that an operator can do to one target, in the state in which the operator saw that. */
export interface Change {
  title: ComponentChildren
  /** What tells the target from all others. Those that are unset are left out. */
  facts: Record<string, string | undefined>
  /** What will happen, in paragraphs. */
  effects: ComponentChildren[]
  /** The fields of the form, and anything else that helps to decide. */
  details?: ComponentChildren
  /** Whether the first field has the focus at the start. Otherwise Cancel has it. */
  startsInForm?: boolean
  verb: string
  danger?: boolean
  /** Gives the request, which names the state that was seen. It throws a `Mistake` if the form has one. */
  order (form: Form): Order
  /** Gives what the operator must confirm first, if the form may be a slip. */
  doubt? (form: Form): string | false
  /** What is said once the change has been made. */
  done: string
  look (): Promise<Standing>
  /** Finds the recorded changes of the same target. */
  record: { search: string, concerns (action: RecordedAction): boolean }
}

/** Something in a form that the operator must correct. */
export class Mistake extends Error {}

export const SessionContext = createContext<Session & { ask (change: Change): void }>({
  screens: [], actions: [], queues: [], steps: false, ask () {}
})

interface ActionProps {
  action: RecordedAction['action']
  /** The button's full name, which says what it acts on. */
  label: string
  change (): Change
  look?: string | undefined
  children: ComponentChildren
}

/** A button that asks about a change. It is not there for a role that may not take its `action`. */
export function Action ({ action, label, change, look = 'small', children }: ActionProps): VNode | null {
  const { actions, ask } = useContext(SessionContext)
  if (!actions.includes(action)) return null
  return <button class={look} aria-label={label} onClick={() => ask(change())}>{children}</button>
}
