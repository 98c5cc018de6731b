// Reads a run's TAP output as it comes: prints a line for each file and each failure's details, and counts the tests.
import { createInterface } from 'node:readline'
import { Parser } from 'tap-parser'

const DETAILS = ['message', 'stack', 'diff', 'source', 'expired']

const nothing = () => ({ passed: 0, failed: 0, skipped: 0 })

/**
 * Resolves with the totals when `stream` ends. A test counts once, at the innermost level. A file or group that failed
 * although none of its tests did, as when it crashed or timed out, counts as one failure.
 *
 * Each file gets a parser of its own, since one that was cut short leaves output that would derail those after it.
 */
export async function report (stream) {
  const total = nothing()
  let file
  for await (const line of createInterface({ input: stream })) {
    if (line.startsWith('    ')) {
      file?.parser.write(`${line.slice(4)}\n`)
    } else if (line.startsWith('# Subtest: ')) {
      const parser = new Parser()
      file = { name: line.slice('# Subtest: '.length), parser, counts: follow(parser) }
    } else if (file !== undefined && /^(not )?ok /.test(line)) {
      add(total, conclude(file, line))
      file = undefined
    }
  }
  return total
}

function conclude ({ name, parser, counts }, verdict) {
  parser.end()
  // After a time-out, the runner's notice of it takes the place of another file's verdict.
  const ok = verdict.includes(name) ? verdict.startsWith('ok') : parser.ok
  const own = countsOf({ ok, skip: ok && verdict.includes('# SKIP') }, counts)
  const note = !ok && counts.failed === 0 ? ', did not run to a clean end' : ''
  const seconds = /# time=([\d.]+)ms/.exec(verdict)?.[1] / 1000 || 0
  console.log(
    `${ok ? 'ok  ' : 'FAIL'} ${name}: ${own.passed} of ${own.passed + own.failed} in ${seconds.toFixed(1)} s${note}`
  )
  return own
}

/** Gives the counts of the tests under `parser`, which grow as its output is read. */
function follow (parser) {
  const counts = nothing()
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
  const details = DETAILS.filter((name) => diag?.[name]).map(
    (name) =>
      `${name}: ${String(diag[name])
        .trimEnd()
        .replace(/^(?=.*\n)/, '\n')}`
  )
  if (diag?.at?.fileName) details.unshift(`at ${diag.at.fileName}:${diag.at.lineNumber}`)
  console.log([`not ok: ${fullname}`, ...details].join('\n').replaceAll('\n', '\n    '))
}
