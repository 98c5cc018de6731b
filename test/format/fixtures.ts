// Each folder here is named after a released commit, and has what that commit left in Redis. The capture scripts wrote
// the files in a checkout of it. A fixture stands for what users have stored, so it never changes: if a test of one
// fails, change the code or migrate the data.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs'

export const RELEASES = ['8f4e9c3', '3f0dea3']

export function readFixture (commit: string, name: string) {
  return JSON.parse(readFileSync(new URL(`${commit}/${name}.json`, import.meta.url), 'utf8'))
}

/** Writes into the folder of the commit that is the script's argument, and refuses to replace a file. */
export function writeFixture (name: string, json: string): void {
  const [commit] = process.argv.slice(2)
  if (commit === undefined) throw new Error('Name the commit that is checked out, as the argument of this script.')
  mkdirSync(new URL(commit, import.meta.url), { recursive: true })
  writeFileSync(new URL(`${commit}/${name}.json`, import.meta.url), `${json}\n`, { flag: 'wx' })
}
