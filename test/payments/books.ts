// The files that outlive the apps: the ledger of charges, and the apps' log of how far each run came.
import { appendFileSync, existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'

export type Step = 'began' | 'checking' | 'committing' | 'committed' | 'charged' | 'answered' | 'failed'

interface Books {
  /** `run` is also the ID of the payment that the client is given. */
  ledger: { key: string, run: string, amount: number }
  steps: { key: string, run: string, step: Step, code?: string }
}

export type Entry<Book extends keyof Books> = Books[Book]

/** The entry is in the file when this returns, so a SIGKILL cannot lose it. */
export function write<Book extends keyof Books> (folder: string, book: Book, entry: Entry<Book>): void {
  appendFileSync(join(folder, book), `${JSON.stringify(entry)}\n`)
}

export function read<Book extends keyof Books> (folder: string, book: Book): Entry<Book>[] {
  const file = join(folder, book)
  return existsSync(file) ? readFileSync(file, 'utf8').split('\n').slice(0, -1).map((line) => JSON.parse(line)) : []
}
