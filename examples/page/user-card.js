import { addCard, element, initial, tint, write } from './dom.js'

function describe ({ userId, titleId, hold }, titles) {
  if (titleId === undefined) return 'Ask for a title'
  if (hold !== undefined) return `Holds title ${titleId}`
  const { preparing, line } = titles.find((title) => title.titleId === titleId)
  if (preparing.includes(userId)) return `Preparing title ${titleId}`
  const place = line.find((candidate) => candidate.userId === userId)
  return place === undefined ? `Waiting for title ${titleId}` : `No. ${place.position} in line for ${titleId}`
}

/** Adds a user's card, and returns the function that draws it from the player and the board. */
export function userCard (player, titleIds) {
  const card = tint(addCard('user', 'users', player.userId), player.userId)
  const actions = card.querySelector('.actions')
  const buttons = {
    idle: titleIds.map((titleId) =>
      element('button', { ariaLabel: `Ask for title ${titleId}`, onclick: () => player.request(titleId) }, titleId)
    ),
    waiting: [element('button', { onclick: () => player.leave() }, 'Leave the line')],
    holding: [
      element('button', { onclick: () => player.extend() }, 'Extend'),
      element('button', { className: 'primary', onclick: () => player.release() }, 'Release')
    ]
  }
  write(card.querySelector('.avatar'), initial(player.userId))

  return ({ titles }) => {
    write(card.querySelector('.what'), describe(player, titles))
    const state = player.hold ? 'holding' : player.titleId ? 'waiting' : 'idle'
    if (card.dataset.state === state) return
    card.dataset.state = state
    const hadFocus = actions.contains(document.activeElement)
    actions.replaceChildren(...buttons[state])
    if (hadFocus) buttons[state][0].focus({ preventScroll: true })
  }
}
