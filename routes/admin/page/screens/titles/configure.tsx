import { type Change, type Form, Mistake } from '../../changing/change.js'
import { Field, LongField } from '../../parts/controls.js'
import { Id } from '../../parts/text.js'
import { get } from '../../server.js'
import type { Title } from '../../wire.js'
import { count, plural, sortedBy } from '../../words.js'
import { recordOf } from './pause.js'

function unitsOf ({ units = [] }: Title): string[] {
  return sortedBy(units.filter(({ removed }) => !removed), ({ unit }) => unit).map(({ unit }) => unit)
}

function settingsOf (title: Title): string {
  const [units, capacity] = [unitsOf(title), title.configured?.capacity]
  const ofUnits = units.length === 0 ? 'no units' : `the units ${units.join(', ')}`
  return `${ofUnits}, and ${capacity === undefined ? 'no stored capacity' : `a stored capacity of ${count(capacity)}`}`
}

/** Gives what the form changes. */
function changesIn (seen: Title, form: Form): { capacity?: number, units?: string[] } {
  const units = (form.units ?? '').split('\n').map((name) => name.trim()).filter(Boolean)
  const hasNewUnits = units.join('\n') !== unitsOf(seen).join('\n')
  return { ...form.capacity && { capacity: Number(form.capacity) }, ...hasNewUnits && { units } }
}

export function configuring (queue: string, seen: Title): Change {
  const { titleId, version: ifVersion, configured } = seen
  const stored = configured?.capacity
  const hint = `${stored === undefined ? 'None' : count(stored)} is stored. Leave this empty to keep it so.`
  return {
    title: <>Configure <Id>{titleId}</Id>?</>,
    facts: { Queue: queue },
    effects: [
      'This wins over the app\'s options. More room admits those who wait at once, and less evicts nobody. A unit that '
      + 'you remove stays with its holder, and is cleaned.'
    ],
    details: (
      <>
        <Field name="capacity" label="Capacity" type="number" min={1} hint={hint} />
        <LongField name="units" label="Units" hint="One to a line." defaultValue={unitsOf(seen).join('\n')} />
        {configured && <label class="check"><input type="checkbox" name="reset" /> Go by the options again</label>}
      </>
    ),
    startsInForm: true,
    verb: 'Save',
    order (form) {
      const changes = changesIn(seen, form)
      const hasChanges = Object.keys(changes).length > 0
      if (form.reset && hasChanges) throw new Mistake('Either change the settings or go by the options, and not both.')
      if (!form.reset && !hasChanges) throw new Mistake('You have not changed anything.')
      return { path: 'configure', queue, body: { titleId, ifVersion, ...form.reset ? { reset: true } : changes } }
    },
    doubt (form) {
      const { units, capacity = stored ?? Infinity } = changesIn(seen, form)
      if (units?.length === 0) return 'With no units, nobody gets this title until you add one.'
      const joined = units?.find((unit) => /[,;\t]/.test(unit) && !unitsOf(seen).includes(unit))
      if (joined !== undefined) return `“${joined}” will be the name of one unit. Put several on lines of their own.`
      const idle = (units?.length ?? 0) - capacity
      return idle > 0 && `The capacity of ${count(capacity)} will leave ${plural(idle, 'unit')} idle.`
    },
    done: `Configured ${titleId}.`,
    async look () {
      const { title = seen } = await get('state', { titleId, limit: 1 }, queue)
      const words = <>The title has <Id>{settingsOf(title)}</Id>.</>
      return { asSeen: title.version === ifVersion, words, anew: configuring(queue, title) }
    },
    record: recordOf({ queue, titleId })
  }
}
