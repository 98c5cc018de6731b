// Which instances have which of the stored options. lua/declarations.lua has the same.
import type { Declaration, Declared, StoredOption } from '../backend.js'
import type { Edit } from './edit.js'

export function declare ({ state, news }: Edit, { instance, role, has, gone = [], drop = [] }: Declaration): Declared {
  const { rules, instances, roles } = state
  const isClaimed = (option: StoredOption): boolean => [...instances.values()].some((own) => own.includes(option))
  for (const option of has) if (roles.get(option) !== 'app') roles.set(option, role)
  if (has.length > 0) instances.set(instance, has)
  else instances.delete(instance)
  for (const id of gone) instances.delete(id)
  for (const option of drop) {
    if (roles.get(option) !== role || isClaimed(option)) continue
    if (option === 'history') state.droppedHistory = rules.history
    if (option !== 'units' && option !== 'titles') rules[option] = undefined
    roles.delete(option)
    news.changed = true
  }
  const lacking = [...roles.keys()].filter((option) => roles.get(option) === role && !has.includes(option))
  return {
    others: [...instances.keys()].filter((id) => id !== instance),
    lacksSome: lacking.length > 0 || undefined,
    unclaimed: lacking.filter((option) => !isClaimed(option))
  }
}
