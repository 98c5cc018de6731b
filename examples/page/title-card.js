import { addCard, element, initial, tint, write } from './dom.js'

const BADGES = { held: 'Held', preparing: 'Preparing', queued: 'Queued', free: 'Free' }

function clock (ms) {
  const seconds = Math.max(0, Math.ceil(ms / 1000))
  return `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, '0')}`
}

/** Adds a title's card, and returns the function that draws it from the board. */
export function titleCard (titleId) {
  const card = addCard('title', 'titles', `Title ${titleId}`)
  const part = (selector) => card.querySelector(selector)
  let shownLine

  return ({ holders: [holder], preparing: [preparing], waiting, line }, { holdMs, paused }) => {
    const state = holder ? 'held' : preparing ? 'preparing' : line.length > 0 ? 'queued' : 'free'
    const userId = holder?.userId ?? preparing
    tint(card, userId).dataset.state = state
    write(part('.badge'), BADGES[state])
    write(part('.avatar'), initial(userId))
    write(part('.who'), userId ?? 'Nobody')
    const captions = {
      held: 'holds it',
      preparing: 'is on the device',
      queued: paused ? 'the queue is paused' : 'the device is busy',
      free: 'free to ask for'
    }
    write(part('.what'), captions[state])
    write(part('.clock'), holder ? clock(holder.remainingMs) : '')
    part('.bar div').style.width = holder ? `${Math.min(100, 100 * holder.remainingMs / holdMs)}%` : ''

    const others = line.filter((place) => place.userId !== userId)
    const key = JSON.stringify([others, waiting])
    if (key === shownLine) return
    shownLine = key
    part('.line').replaceChildren(
      ...others.map((place) => tint(element('li', {}, element('b', {}, place.position), place.userId), place.userId))
    )
    if (line.length > 0 && waiting > line.length) {
      part('.line').append(element('li', {}, `+${waiting - line.length} more`))
    }
  }
}
