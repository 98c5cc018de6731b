import { byId, element, tint, USERS, write } from './dom.js'
import { Player } from './player.js'
import { titleCard } from './title-card.js'
import { userCard } from './user-card.js'

const REFRESH_MS = 250
const LOG_LENGTH = 6
/** What each user asks for in a rush: a line for one title, and another title that needs the same device. */
const RUSH = ['A', 'A', 'B', 'A']

const players = USERS.map((userId) => new Player(userId, (sentence) => {
  const time = element('time', {}, new Date().toLocaleTimeString('en-GB'))
  byId('log').prepend(
    tint(element('li', {}, time, element('span', {}, element('b', {}, userId), ` ${sentence}`)), userId)
  )
  byId('log').children[LOG_LENGTH]?.remove()
  draw()
}))

function notify (text) {
  write(byId('notice'), text)
  byId('notice').hidden = text === ''
}

async function nextBoard () {
  for (;;) {
    const next = await fetch('board')
      .then((response) => (response.ok ? response.json() : undefined))
      .catch(() => undefined)
    if (next === undefined) notify('The server is not answering. Trying again…')
    else notify(next.paused ? 'The queue is paused. Resume it on the admin page.' : '')
    if (next !== undefined) return next
    await new Promise((resolve) => setTimeout(resolve, 1000))
  }
}

let board = await nextBoard()
const titleIds = board.titles.map(({ titleId }) => titleId)
const titleCards = titleIds.map(titleCard)
const userCards = players.map((player) => userCard(player, titleIds))

function draw () {
  board.titles.forEach((title, index) => titleCards[index](title, board))
  for (const drawUser of userCards) drawUser(board)
  const busy = board.titles.find(({ preparing }) => preparing.length > 0)
  write(byId('device'), busy ? `Device preparing ${busy.titleId} for ${busy.preparing[0]}` : 'Device idle')
  byId('device').classList.toggle('busy', busy !== undefined)
  byId('rush').disabled = players.every(({ titleId }) => titleId !== undefined)
}

write(byId('task'), `${board.taskMs / 1000}\u00a0s`)
write(byId('hold'), `${board.holdMs / 1000}\u00a0s`)
byId('rush').onclick = () => players.forEach((player, index) => player.titleId ?? player.request(RUSH[index]))

// Turns outlive a reload, and asking again keeps the place.
for (const player of players) {
  const title = board.titles.find(({ holders, line }) =>
    [...holders, ...line].some(({ userId }) => userId === player.userId)
  )
  if (title !== undefined) player.request(title.titleId)
}

for (;;) {
  draw()
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MS))
  board = await nextBoard()
}
