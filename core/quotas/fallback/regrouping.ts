import { nextPass } from '../../common/promises.js'

/** Lets callers who were interrupted together go on in the order of their arrival, which an interruption mixes up. */
export class Regrouping {
  readonly #callers: { arrivedAt: number, resume: () => void }[] = []

  /** Resolves in the next pass of the event loop. */
  join (arrivedAt: number): Promise<void> {
    if (this.#callers.length === 0) {
      void nextPass().then(() => {
        for (const { resume } of this.#callers.splice(0).sort((a, b) => a.arrivedAt - b.arrivedAt)) resume()
      })
    }
    return new Promise((resume) => this.#callers.push({ arrivedAt, resume }))
  }
}
