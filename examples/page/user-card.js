import { addCard, element, initial, tint, write } from './dom.js'
import { call } from './server.js'

const seconds = (ms) => ms < 120_000 ? `${Math.ceil(ms / 1000)}\u00a0s` : `${Math.round(ms / 60_000)}\u00a0min`

const OBSTACLES = {
  pause: 'which is paused',
  'no-unit': 'which has no unit in service',
  'no-worker': 'which has no worker'
}

function describe (turn) {
  if (turn === undefined) return 'Ask for a title'
  const { status, titleId, preparing, position, estimatedWaitMs, heldUpBy } = turn
  if (status === 'granted') return `Holds title ${titleId}`
  if (preparing) return `Preparing title ${titleId}`
  const outlook = OBSTACLES[heldUpBy] ?? (estimatedWaitMs > 0 ? `about ${seconds(estimatedWaitMs)}` : 'up next')
  return `No. ${position} in line for ${titleId}, ${outlook}`
}

/** Why the user has no turn any more, if that was not their own doing. */
function lastLoss (userId, events) {
  const { reason, titleId } = events.find((event) => event.userId === userId) ?? {}
  const losses = { kicked: 'Kicked from', expired: 'Time ran out on', failed: 'Could not get', idle: 'Dropped from' }
  return reason in losses ? `${losses[reason]} title ${titleId}` : ''
}

/** Adds a user's card. `refresh` draws the board anew, so that nothing is shown as done before the server has it. */
export function userCard (userId, titleIds, refresh) {
  const card = tint(addCard('user', 'users', userId), userId)
  const actions = card.querySelector('.actions')
  /** The turn that is shown, and what came of the last action while it stands as it does. */
  let turn, remark

  async function act (verb, path, body, remarkOn = () => undefined) {
    if (card.ariaBusy === 'true') return
    card.ariaBusy = true
    remark = await call(path, { userId, ...body }).then(remarkOn, (error) => `Could not ${verb}. ${error.message}`)
    write(card.querySelector('.remark'), remark ?? '')
    await refresh()
    card.ariaBusy = false
  }

  const request = (titleId) => act('ask', 'request-title', { titleId })
  const end = (verb) => act(verb, 'abort-title', { titleId: turn.titleId, fence: turn.fence })
  function extend () {
    const { titleId, fence, expiresAt } = turn
    return act('extend', 'extend-title', { titleId, fence, expiresAt }, (hold) => {
      const added = hold.expiresAt - expiresAt
      return added > 100 ? `Extended by ${seconds(added)}` : 'This hold is as long as one may be'
    })
  }

  const buttons = {
    idle: titleIds.map((titleId) => {
      return element('button', { ariaLabel: `Ask for title ${titleId}`, onclick: () => request(titleId) }, titleId)
    }),
    waiting: [element('button', { onclick: () => end('leave the line') }, 'Leave the line')],
    granted: [
      element('button', { onclick: extend }, 'Extend'),
      element('button', { className: 'primary', onclick: () => end('release') }, 'Release')
    ]
  }
  write(card.querySelector('.avatar'), initial(userId))

  function draw ({ turns }, { events }) {
    turn = turns.find(({ status }) => status === 'granted') ?? turns[0]
    const state = turn?.status ?? 'idle'
    if (card.dataset.state !== state) {
      card.dataset.state = state
      remark = undefined
      const hadFocus = actions.contains(document.activeElement)
      actions.replaceChildren(...buttons[state])
      if (hadFocus) buttons[state][0].focus({ preventScroll: true })
    }
    write(card.querySelector('.what'), describe(turn))
    write(card.querySelector('.remark'), remark ?? (turn === undefined ? lastLoss(userId, events) : ''))
  }

  return { draw, request }
}
