// backends: all
import { eachBackend } from '../support/backends.js'
import { code, Gate, sleep } from './helpers.js'

eachBackend((t, backend) => {
  t.test('a duplicate that is still asking the store when the app closes does not go on to wait', async (t) => {
    const [a, b] = await backend.apps(t, 2, { closeTimeout: '1m' })
    const gate = new Gate()
    const first = a.dedupe.run('id', gate.pass)
    await gate.entered()
    const duplicate = b.dedupe.run('id', gate.pass, { onDuplicate: 'share' }).catch((error: unknown) => error)
    const closed = b.close()
    t.match(await Promise.race([duplicate, sleep(3000, 'still waiting', { ref: false })]), code('CLOSING'))
    gate.open()
    await Promise.all([first, closed])
  })
})
