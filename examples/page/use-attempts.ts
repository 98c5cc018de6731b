import { useState } from 'preact/hooks'
import { type Action, remarkOnFailure } from './actions.js'

/** A user's last action, and what its call came to. */
export interface Attempt {
  action: Action
  /** This stays set until the board has been read anew, so that no button acts on a turn that has changed. */
  busy: boolean
  remark?: string
}

type Attempts = Record<string, Attempt | undefined>

/** Runs the users' actions, one at a time for each user. */
export function useAttempts (refresh: () => Promise<void>): [Attempts, (userId: string, action: Action) => void] {
  const [attempts, setAttempts] = useState<Attempts>({})

  async function act (userId: string, action: Action): Promise<void> {
    if (attempts[userId]?.busy) return
    const show = (attempt: Attempt): void => setAttempts((others) => ({ ...others, [userId]: attempt }))
    show({ action, busy: true })
    const remark = await action.send().catch((error: unknown) => remarkOnFailure(action, error))
    show({ action, busy: true, remark })
    await refresh()
    show({ action, busy: false, remark })
  }

  return [attempts, act]
}
