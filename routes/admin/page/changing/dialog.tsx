// Every change goes through this dialog. It ends as done, as refused with what happened instead, or as uncertain and
// then looked up.
import type { ComponentChildren, TargetedSubmitEvent, VNode } from 'preact'
import { useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks'
import { Id } from '../parts/text.js'
import { Why } from '../reading/doubt.js'
import { tell } from '../reading/news.js'
import { post, toFailure } from '../server.js'
import type { Order } from '../wire.js'
import { Aftermath, type Ending } from './aftermath.js'
import { type Change, type Form, Mistake } from './change.js'

type Phase
  = | { is: 'asking', mistake?: ComponentChildren, doubt?: string }
    | { is: 'sending' }
    | { is: 'ended', ending: Ending, order: Order }

interface DialogProps {
  change: Change
  onAnew (change: Change): void
  /** Gets what to say if the change has been made. */
  onClose (notice: string): void
}

function formOf (element: HTMLFormElement): Form {
  return Object.fromEntries(Array.from(new FormData(element), ([name, value]) => [name, String(value)]))
}

export function Dialog ({ change, onAnew, onClose }: DialogProps): VNode {
  const dialog = useRef<HTMLDialogElement>(null)
  const [phase, setPhase] = useState<Phase>({ is: 'asking' })
  // `randomUUID` is missing from a page that is served over plain HTTP.
  const changeId = useMemo(() => crypto.getRandomValues(new BigUint64Array(2)).join('-'), [])
  /** The latest failure, once a try is in doubt. A later try may be refused only because that one went through. */
  const inDoubt = useRef<Ending>()
  const isSending = useRef(false)
  useLayoutEffect(() => {
    dialog.current?.showModal()
    // On a small screen, the focus would have scrolled the question out of sight.
    dialog.current?.scrollTo(0, 0)
  }, [])

  function finish (): void {
    dialog.current?.close(change.done)
    // The look-up brings the target's row up to date.
    void Promise.allSettled([change.look()])
  }

  async function send (order: Order): Promise<void> {
    isSending.current = true
    setPhase({ is: 'sending' })
    const answer = await post(order, changeId).catch(toFailure)
    isSending.current = false
    tell('acted')
    const end = (ending: Ending): void => setPhase({ is: 'ended', ending: inDoubt.current ?? ending, order })
    if (!(answer instanceof Error)) {
      if (answer.changed === false || answer.status === 'none') end('refused')
      else finish()
    } else if (answer.code === 'FST_COORD_CHANGED') {
      end('refused')
    } else if (!answer.isRefusal || inDoubt.current !== undefined) {
      end(inDoubt.current = answer)
    } else {
      setPhase({ is: 'asking', mistake: <>Nothing was changed. <Why failure={answer} /></> })
    }
  }

  function submit (event: TargetedSubmitEvent<HTMLFormElement>): void {
    event.preventDefault()
    if (phase.is !== 'asking' || isSending.current) return
    const form = formOf(event.currentTarget)
    try {
      const [order, doubt] = [change.order(form), change.doubt?.(form)]
      if (doubt && form.meant !== doubt) setPhase({ is: 'asking', doubt })
      else void send(order)
    } catch (error) {
      if (!(error instanceof Mistake)) throw error
      setPhase({ is: 'asking', mistake: error.message })
    }
  }

  /** A browser lets a second Escape close any dialog, but the operator must get to see how the change has ended. */
  function closed ({ currentTarget }: { currentTarget: HTMLDialogElement }): void {
    if (isSending.current) currentTarget.showModal()
    else if (!currentTarget.open) onClose(currentTarget.returnValue)
  }

  const close = (): void => dialog.current?.close()
  const isBusy = phase.is === 'sending'
  return (
    <dialog ref={dialog} aria-labelledby="question" aria-describedby="effects" onClose={closed}
      onCancel={(event) => isSending.current && event.preventDefault()}>
      <form onSubmit={submit}>
        <h2 id="question">{change.title}</h2>
        {phase.is === 'ended' && <h3>As you saw it</h3>}
        <dl class="facts">
          {Object.entries(change.facts).map(([name, value]) => {
            return value !== undefined && <div><dt>{name}</dt><dd><Id>{value}</Id></dd></div>
          })}
        </dl>
        <div id="effects" hidden={phase.is === 'ended'}>
          {change.effects.map((effect) => effect && <p>{effect}</p>)}
        </div>
        <fieldset disabled={phase.is === 'ended'} onInput={() => phase.is === 'asking' && setPhase({ is: 'asking' })}>
          {change.details}
        </fieldset>
        {phase.is === 'asking' && phase.mistake && <p class="banner bad" role="alert">{phase.mistake}</p>}
        {phase.is === 'asking' && phase.doubt !== undefined && (
          <div class="banner">
            <p role="alert">{phase.doubt}</p>
            <label class="check"><input type="checkbox" name="meant" value={phase.doubt} required /> I mean that</label>
          </div>
        )}
        {phase.is === 'ended' ? (
          <Aftermath change={change} changeId={changeId} ending={phase.ending} onDone={finish} onClose={close}
            onRetry={() => void send(phase.order)} onAnew={onAnew} />
        ) : (
          <div class="choices">
            <button type="button" autofocus={!change.startsInForm} disabled={isBusy} onClick={close}>Cancel</button>
            <button class={change.danger ? 'danger' : 'primary'} aria-disabled={isBusy}>
              {isBusy ? 'Working…' : change.verb}
            </button>
          </div>
        )}
      </form>
    </dialog>
  )
}
