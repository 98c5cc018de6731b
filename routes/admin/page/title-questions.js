// What an operator can do to a queue. `queue` has the `path` of its routes.
import { Field } from './dialog.js'
import { html, Id } from './parts.js'
import { post } from './server.js'

/** With a holder's fence, a kick that is confirmed late or sent twice cannot end the user's next turn. */
export const kicking = ({ path }, { userId, titleId, turnId, fence }) => ({
  title: html`Kick <${Id}>${userId}<//> from <${Id}>${titleId}<//>?`,
  effect: 'Their turn ends now. If they ask again, they join the line as a newcomer.',
  verb: 'Kick',
  danger: true,
  async run () {
    const { status } = await post(`${path}kick`, { userId, titleId, turnId, fence })
    return status === 'none' ? `The turn of ${userId} had already ended.` : `Kicked ${userId} from ${titleId}.`
  }
})

export const PAUSE_EFFECT = 'No new task starts, and nobody new gets a title. Holds go on, and a task that is '
  + 'running still ends in its grant.'

const nameOf = ({ titleId, unit }) => unit ?? titleId ?? 'the whole queue'

/** `target` has a `unit`, a `titleId` or neither. */
export const pausing = ({ path }, target) => ({
  title: html`Pause <${Id}>${nameOf(target)}<//>?`,
  effect: (target.unit ?? target.titleId) === undefined
    ? PAUSE_EFFECT
    : 'Nobody new gets it until it is resumed. Its holders stay, a task that is running still ends in its grant, and '
      + 'the rest of the queue goes on.',
  fields: html`<${Field} name="reason" label="Reason" hint="Other operators see it." maxlength="500" />`,
  verb: 'Pause',
  async run ({ reason }) {
    await post(`${path}pause`, { ...target, reason })
    return `Paused ${nameOf(target)}.`
  }
})

export const resuming = ({ path }, target) => ({
  title: html`Resume <${Id}>${nameOf(target)}<//>?`,
  effect: 'Those who wait get their turns again. A cleanup that had failed runs again first.',
  verb: 'Resume',
  async run () {
    await post(`${path}resume`, target)
    return `Resumed ${nameOf(target)}.`
  }
})

export function configuring ({ path }, { titleId, capacity, units }) {
  const listed = units?.filter(({ removed }) => !removed).map(({ unit }) => unit).join('\n') ?? ''
  return {
    title: html`Configure <${Id}>${titleId}<//>?`,
    effect: 'This wins over the app\'s options. More room admits those who wait at once, and less evicts nobody. '
      + 'A unit that you remove stays with its holder, and is cleaned.',
    fields: html`
      <${Field} name="capacity" label="Capacity" type="number" min="1"
        hint="${capacity === undefined ? '' : `It is ${capacity} now. `}Leave it empty to keep it." />
      <${Field} as="textarea" name="units" label="Units" hint="One to a line." rows="4" defaultValue=${listed} />
      <label class="check"><input type="checkbox" name="reset" /> Go by the app's options again</label>`,
    verb: 'Save',
    async run (form) {
      const names = form.units.split('\n').map((name) => name.trim()).filter(Boolean)
      const changes = {
        ...form.capacity !== '' && { capacity: Number(form.capacity) },
        ...names.join('\n') !== listed && { units: names }
      }
      if (!form.reset && Object.keys(changes).length === 0) return 'Nothing was changed.'
      await post(`${path}configure`, { titleId, ...changes, ...form.reset && { reset: true } })
      return form.reset ? `${titleId} goes by the options again.` : `Configured ${titleId}.`
    }
  }
}
