/**
 * A controller whose signal calls `check` whenever it is read, so that `check` can abort it. After a process was
 * frozen, work can resume before the timer that would have told it, and must still find its signal aborted.
 */
export function checkedController (check: () => unknown): AbortController {
  const controller = new AbortController()
  const { signal } = controller
  const checked = (name: keyof AbortSignal): PropertyDescriptor => ({
    get () {
      check()
      return Reflect.get(AbortSignal.prototype, name, signal)
    }
  })
  Object.defineProperties(signal, {
    aborted: checked('aborted'),
    reason: checked('reason'),
    throwIfAborted: checked('throwIfAborted')
  })
  return controller
}
