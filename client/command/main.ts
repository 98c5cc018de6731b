#!/usr/bin/env node
import { readArguments, USAGE } from './arguments.js'
import { run, say } from './run.js'

/** This is EX_USAGE of sysexits.h. */
const BAD_USAGE = 64

async function main (): Promise<number> {
  let job: ReturnType<typeof readArguments>
  try {
    job = readArguments(process.argv.slice(2), process.env)
  } catch (error) {
    say(`${error instanceof Error ? error.message : error} See --help.`)
    return BAD_USAGE
  }
  if (job !== 'help') return run(job)
  console.log(USAGE)
  return 0
}

process.exit(await main())
