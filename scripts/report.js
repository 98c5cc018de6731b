// Reads a run's TAP output as it comes: prints a line for each file and the details of each failure, and counts the tests.
import { createInterface } from 'node:readline'
import { Parser } from 'tap-parser'

const DETAILS = ['message', 'stack', 'diff', 'source', 'signal', 'exitCode', 'expired']

const indent = (text) => String(text).trimEnd().replace(/^/gm, '    ')

/**
 * Resolves with the totals when `stream` ends. A test counts once, at the innermost level. A file or group that failed
 * although none of its tests did, as when it crashed or timed out, counts as one failure.
 */
export async function report (stream) {
  const parser = new Parser()
  const total = follow(parser, true)
  for await (const line of createInterface({ input: stream })) {
    // A time-out can add a result of its own to the run, and the parser would then drop the last file as beyond the plan.
    if (!/^1\.\.\d/.test(line)) parser.write(`${line}\n`)
  }
  parser.end()
  return total
}

/** Gives the counts of the tests under `parser`, which grow as its output is read. */
function follow (parser, isRun) {
  const counts = { passed: 0, failed: 0, skipped: 0 }
  let inner
  parser.on('child', (child) => { inner = follow(child, false) })
  parser.on('extra', (line) => process.stdout.write(line))
  parser.on('assert', (result) => {
    if (isRun && result.name === 'timeout!') return
    const isTest = isRun || inner !== undefined
    const own = countsOf(result, inner)
    if (!result.ok && !result.todo && (inner === undefined || result.diag?.signal || (isRun && inner.failed === 0))) printFailure(result)
    if (isRun) console.log(`${result.ok ? 'ok  ' : 'FAIL'} ${result.name}: ${own.passed} of ${own.passed + own.failed} in ${((result.time ?? 0) / 1000).toFixed(1)} s`)
    if (isTest) for (const kind in counts) counts[kind] += own[kind]
    inner = undefined
  })
  return counts
}

function countsOf (result, inner = { passed: 0, failed: 0, skipped: 0 }) {
  if (result.skip || result.todo) return { ...inner, skipped: inner.skipped + 1 }
  if (!result.ok) return { ...inner, failed: Math.max(inner.failed, 1) }
  return inner.passed + inner.skipped > 0 ? inner : { ...inner, passed: 1 }
}

function printFailure ({ fullname, diag }) {
  console.log(`not ok: ${fullname}`)
  if (diag?.at?.fileName) console.log(indent(`at ${diag.at.fileName}:${diag.at.lineNumber}`))
  for (const name of DETAILS.filter((name) => diag?.[name])) console.log(indent(`${name}: ${String(diag[name]).replace(/^(?=.*\n)/, '\n')}`))
}
