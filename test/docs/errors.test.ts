import t from 'tap'
import { errorCodes } from '../../index.js'
import { readPage } from './pages.js'

const { text } = readPage('docs/reference/errors.md')
const rows = [...text.matchAll(/^\| `(FST_COORD_\w+)` \| (\d+) \| .+ \| .+ \|$/gm)]

t.strictSame(
  rows.map(([, code, status]) => `${code} ${status}`).sort(),
  Object.entries(errorCodes).map(([code, Class]) => `${code} ${new Class('').statusCode}`).sort(),
  'the errors page has every code once, with its status, and no other'
)
