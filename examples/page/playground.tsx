// The page keeps no turns of its own: it draws the server's board, again and again.
import type { JSX } from 'preact'
import { request } from './actions.js'
import { exactly } from './format.js'
import { Log } from './log.js'
import { TitleCard } from './title-card.js'
import { useAttempts } from './use-attempts.js'
import { useBoard } from './use-board.js'
import { UserCard } from './user-card.js'
import type { Board } from './wire.js'

/** In a rush the others line up for A, and this user asks for another title that needs the same device. */
const RUSH: Record<string, string> = { sam: 'B' }

const PAUSED = 'The queue is paused. No new task starts, though one that is running still ends in its grant. '
  + 'Resume it in the console.'

function Device ({ tasks }: Pick<Board, 'tasks'>): JSX.Element {
  const work = tasks.map(({ titleId, userId }) => `${titleId} for ${userId}`).join(', ')
  return <p id="device" class={work && 'busy'}>{work ? `Device preparing ${work}` : 'Device idle'}</p>
}

export function Playground (): JSX.Element {
  const { board, trouble, refresh } = useBoard()
  const [attempts, act] = useAttempts(refresh)
  const stale = trouble !== undefined
  const notice = trouble ?? (board?.paused ? PAUSED : undefined)
  const idle = board?.users.filter(({ turns }) => turns.length === 0) ?? []

  function rush (): void {
    for (const { userId } of idle) act(userId, request(userId, RUSH[userId] ?? 'A'))
  }

  return (
    <>
      <header>
        <div>
          <p class="product">fastify-coordination</p>
          <h1>Title queue playground</h1>
          <p class="intro">
            You play four users. One shared device prepares a title in <b>{board ? exactly(board.taskMs) : '…'}</b>,
            and then its user holds it for <b>{board ? exactly(board.holdMs) : '…'}</b> while the others wait in line.
          </p>
        </div>
        <nav>
          <button class="primary" disabled={idle.length === 0} onClick={rush}>Everyone at once</button>
          <a href="admin/titles" target="_blank">Console</a>
        </nav>
      </header>

      <main class={stale ? 'stale' : undefined}>
        <p id="notice" role="alert" hidden={notice === undefined}>{notice}</p>
        {board && (
          <>
            <section>
              <div class="heading"><h2>Titles</h2><Device tasks={board.tasks} /></div>
              <div id="titles">
                {board.titles.map((title) => <TitleCard key={title.titleId} title={title} board={board} />)}
              </div>
            </section>
            <section>
              <div class="heading"><h2>Users</h2></div>
              <div id="users">
                {board.users.map((user) => (
                  <UserCard key={user.userId} user={user} board={board} stale={stale} attempt={attempts[user.userId]}
                    act={(action) => act(user.userId, action)} />
                ))}
              </div>
            </section>
            <section>
              <div class="heading"><h2>What happened</h2></div>
              <Log board={board} />
            </section>
          </>
        )}
      </main>
    </>
  )
}
