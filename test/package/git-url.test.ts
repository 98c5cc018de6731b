import { pathToFileURL } from 'node:url'
import tap from 'tap'
import { assertWorks, checkout, install, timeout } from './support.js'

tap.test('from a git URL it builds itself, and works by import and by require', { timeout }, async (t) => {
  await assertWorks(t, await install('from-git', `git+${pathToFileURL(checkout)}`), 'import.mjs', 'require.cjs')
})
