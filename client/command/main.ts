#!/usr/bin/env node
import { readArguments, USAGE } from './arguments.js'
import { allSaid, messageOf, say } from './output.js'
import { run } from './run.js'
import { EXIT } from './statuses.js'

async function main (): Promise<number> {
  let job: ReturnType<typeof readArguments>
  try {
    job = readArguments(process.argv.slice(2), process.env)
  } catch (error) {
    say(`${messageOf(error)} See --help.`)
    return EXIT.badUsage
  }
  if (job !== 'help') return run(job)
  console.log(USAGE)
  return 0
}

const status = await main()
await allSaid()
process.exit(status)
