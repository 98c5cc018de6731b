// The steps that work has recorded in PostgreSQL. Their values never leave the database.
import type { TargetedSubmitEvent, VNode } from 'preact'
import { useContext, useState } from 'preact/hooks'
import { SessionContext } from '../../changing/change.js'
import { Field } from '../../parts/controls.js'
import { Id } from '../../parts/text.js'
import { Shown } from '../../reading/doubt.js'
import { useRead } from '../../reading/read.js'
import { get } from '../../server.js'
import type { Query } from '../../wire.js'
import { timeOf } from '../../words.js'

type Asked = { query: Query<'steps'> }

function StepList ({ query }: Asked): VNode {
  const reading = useRead(() => get('steps', query), query)
  const steps = reading.data?.steps
  return (
    <Shown reading={reading}>
      {steps?.length === 0 && <p class="note">No step of this ID has committed.</p>}
      {steps !== undefined && steps.length > 0 && (
        <ol class="timeline" aria-label="Steps that have committed">
          {steps.map(({ name, recordedAt }) => (
            <li key={name} class="good"><time>{timeOf(recordedAt)}</time><span><Id>{name}</Id></span></li>
          ))}
        </ol>
      )}
    </Shown>
  )
}

/** The database is asked only while the list is open. An app without one has no steps. */
export function Steps ({ query, open = false }: Asked & { open?: boolean }): VNode | null {
  const [isOpen, setOpen] = useState(open)
  if (!useContext(SessionContext).steps) return null
  return (
    <details class="steps" open={isOpen} onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
      <summary>Recorded steps</summary>
      {isOpen && <StepList query={query} />}
    </details>
  )
}

/** Work that failed half-way has freed its ID, and so is in no listing, but its steps have still happened. */
export function StepFinder (): VNode | null {
  const [query, setQuery] = useState<Query<'steps'>>()
  if (!useContext(SessionContext).steps) return null

  function submit (event: TargetedSubmitEvent<HTMLFormElement>): void {
    event.preventDefault()
    const form = new FormData(event.currentTarget)
    const typed = (name: string): string => String(form.get(name)).trim()
    const constraints = typed('host') && JSON.stringify({ host: typed('host') })
    setQuery({ id: typed('id'), route: typed('route'), scope: typed('scope'), constraints })
  }
  return (
    <details class="card finder">
      <summary>Find the steps of an ID that is not listed</summary>
      <form onSubmit={submit}>
        <Field name="id" label="ID" required />
        <Field name="route" label="Route" placeholder="POST /pay" hint="Leave it empty for dedupe.run." />
        <Field name="scope" label="Scope" hint="Exactly what the guard's scope gave." />
        <Field name="host" label="Host" hint="Only if the route has that constraint." />
        <button>Find steps</button>
      </form>
      {query && <StepList query={query} />}
    </details>
  )
}
