import type { ComponentChildren, VNode } from 'preact'
import { useNow } from '../reading/freshness.js'
import { span } from '../words.js'

export type Tone = '' | 'good' | 'busy' | 'bad' | 'accent'

interface Parent {
  children?: ComponentChildren
}

/** Anyone's text, which can neither change the direction of what follows it nor widen the page. */
export const Id = ({ children }: Parent): VNode => <bdi>{children}</bdi>

export const Name = ({ children }: Parent): VNode => <b><Id>{children}</Id></b>

export const Pill = ({ tone = '', children }: Parent & { tone?: Tone }): VNode =>
  <span class={`pill ${tone}`}>{children}</span>

export const Empty = ({ children }: Parent): VNode => <p class="empty">{children}</p>

/** Counts on from `ms`, as that was at `readAt`. */
export function Clock ({ ms, readAt, down = false }: { ms: number, readAt: number, down?: boolean }): VNode {
  const passed = useNow() - readAt
  return <span role="timer">{span(down ? ms - passed : ms + passed)}</span>
}
