// Reads a test file's TAP output as it comes: prints each failure's details and a last line, and counts the tests.
import { Parser } from 'tap-parser'

const DETAILS = ['message', 'stack', 'diff', 'source', 'output', 'expired']

/**
 * Resolves with the counts once `stream` has ended and `exitedCleanly` has resolved. A test counts once, at the
 * innermost level. A file or group that failed although none of its tests did, as when it crashed or timed out, counts
 * as one failure. So does a file that ran no test.
 */
export async function report (name, stream, exitedCleanly) {
  const start = performance.now()
  const parser = new Parser({ name })
  const inner = follow(parser)
  for await (const text of stream.setEncoding('utf8')) parser.write(text)
  parser.end()

  const ok = await exitedCleanly && parser.ok && parser.count > 0
  const counts = countsOf({ ok }, inner)
  const seconds = ((performance.now() - start) / 1000).toFixed(1)
  const note = !ok && parser.fail === 0 ? ', ran no test or did not run to a clean end' : ''
  const score = `${counts.passed} of ${counts.passed + counts.failed}`
  console.log(`${ok ? 'ok  ' : 'FAIL'} ${name}: ${score} in ${seconds} s${note}`)
  return counts
}

/** Gives the counts of the tests under `parser`, which grow as its output is read. */
function follow (parser) {
  const counts = { passed: 0, failed: 0, skipped: 0 }
  let inner
  parser.on('child', (child) => { inner = follow(child) })
  parser.on('assert', (result) => {
    if (inner !== undefined) add(counts, countsOf(result, inner))
    else if (!result.ok && !result.todo) printFailure(result)
    inner = undefined
  })
  return counts
}

function countsOf ({ ok, skip, todo }, inner) {
  if (skip || todo) return { ...inner, skipped: inner.skipped + 1 }
  if (!ok) return { ...inner, failed: Math.max(inner.failed, 1) }
  return inner.passed + inner.skipped > 0 ? inner : { ...inner, passed: 1 }
}

function add (total, counts) {
  for (const kind in total) total[kind] += counts[kind]
}

function printFailure ({ fullname, diag }) {
  const format = (name) => `${name}: ${String(diag[name]).trimEnd().replace(/^(?=.*\n)/, '\n')}`
  const details = DETAILS.filter((name) => diag?.[name]).map(format)
  if (diag?.at?.fileName) details.unshift(`at ${diag.at.fileName}:${diag.at.lineNumber}`)
  console.log([`not ok: ${fullname}`, ...details].join('\n').replaceAll('\n', '\n    '))
}
