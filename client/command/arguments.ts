import { parseArgs } from 'node:util'
import { duration } from '../../core/common/durations.js'
import { describe } from '../../core/common/errors.js'
import { toBase } from '../transport.js'

export const USAGE = `Usage: fastify-coordination run --url <url> --title <title> [options] -- <command> [arguments]

Waits in line for a title, runs the command while it holds it, and then releases it.

  --url <url>           where the title routes are served; or TITLE_URL
  --title <title>       the title to wait for
  --user <id>           the user's ID, unless the routes take it from a header
  --header <name: text> sent with each request, and may be repeated; TITLE_HEADER has more, one to a line
  --wait <duration>     the longest wait, such as 30m; by default there is no limit

The command gets TITLE_ID, TITLE_UNIT and TITLE_FENCE, and is stopped if the hold ends. The exit status is the
command's, or 75 if the title was busy or was lost, 77 if the server does not let this user in, or 78 if it has no
such title or routes.`

export interface Job {
  url: URL
  titleId: string
  userId: string | undefined
  headers: Record<string, string>
  wait: number
  command: [file: string, ...args: string[]]
}

const options = {
  url: { type: 'string' },
  title: { type: 'string' },
  user: { type: 'string' },
  header: { type: 'string', multiple: true },
  wait: { type: 'string' },
  help: { type: 'boolean', short: 'h' }
} as const

const AFTER_DASHES = 'The command goes after --, as in: -- ./test.sh.'

/** Throws an error that says what is wrong. */
export function readArguments (args: string[], env: NodeJS.ProcessEnv): Job | 'help' {
  const split = args.includes('--') ? args.indexOf('--') : args.length
  const flags = args.slice(0, split)
  checkFlags(flags)
  const { values, positionals } = parseArgs({ args: flags, options, allowPositionals: true })
  const [action, stray] = positionals
  const [file, ...rest] = args.slice(split + 1)
  if (values.help === true || action === 'help') return 'help'
  if (action === undefined) throw new Error('The first argument must be run.')
  if (action !== 'run') throw new Error(`The only action is run, not ${describe(action)}.`)
  if (stray !== undefined || !file) throw new Error(AFTER_DASHES)

  const { url = env.TITLE_URL, title, user, header = [], wait } = values
  if (!url?.trim()) throw new Error('--url or TITLE_URL is required.')
  if (!title?.trim()) throw new Error('--title is required.')
  return {
    url: toBase(url.trim(), '--url'),
    titleId: title,
    // An unset variable in a script gives a blank argument.
    userId: user?.trim() || undefined,
    headers: { ...toHeaders(env.TITLE_HEADER?.split('\n') ?? []), ...toHeaders(header) },
    wait: wait === undefined ? Infinity : toWait(wait),
    command: [file, ...rest]
  }
}

/** `parseArgs` would let the last of two flags win, and its advice for an unknown one does not fit here. */
function checkFlags (args: string[]): void {
  const seen = new Set<string>()
  let positionals = 0
  for (const token of parseArgs({ args, options, strict: false, tokens: true }).tokens) {
    if (token.kind === 'positional') positionals++
    if (token.kind !== 'option') continue
    const { name, rawName } = token
    if (!Object.hasOwn(options, name)) throw new Error(positionals > 1 ? AFTER_DASHES : `There is no flag ${rawName}.`)
    if (seen.has(name) && name !== 'header') throw new Error(`${rawName} is given twice.`)
    seen.add(name)
  }
}

/** A bare number would be seconds to most commands, and milliseconds to the rest of the suite. */
function toWait (text: string): number {
  if (text.trim() === '') throw new Error('--wait is blank. Give it a duration such as 30m, or leave it out.')
  if (Number(text) > 0) throw new Error(`--wait needs a unit, as in ${text.trim()}s or ${text.trim()}m.`)
  return duration({ zero: true })(text, '--wait')
}

/** An error never shows a header, which is likely to hold a secret. */
function toHeaders (lines: string[]): Record<string, string> {
  const headers = new Headers()
  for (const line of lines.filter((text) => text.trim() !== '')) {
    const [, name = '', value = ''] = /^\s*([^:]*?)\s*:(.*)$/s.exec(line) ?? []
    try {
      headers.append(name, value)
    } catch {
      throw new Error('A header must have the form "name: value", on one line.')
    }
  }
  return Object.fromEntries(headers)
}
