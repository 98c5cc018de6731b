// Makes the whole page forgiving of a mouse and usable with a keyboard.

/** The second click of a double click would hit whatever the first has put under the pointer. */
export function ignoreDoubleClicks (): void {
  addEventListener('click', (event) => {
    if (event.detail < 2 || !(event.target instanceof Element) || !event.target.closest('button:not(.repeats)')) return
    event.preventDefault()
    event.stopPropagation()
  }, true)
}

/** When what had the focus is redrawn away, its card or else the screen gets it. */
export function keepFocus (): void {
  let path: (HTMLElement | null)[] = []
  addEventListener('focusin', ({ target }) => {
    if (!(target instanceof HTMLElement) || target.closest('dialog')) return
    path = [target, target.closest<HTMLElement>('.card[tabindex]'), target.closest('main')]
  })
  new MutationObserver(() => {
    if (path[0]?.isConnected !== false || document.activeElement !== document.body) return
    path.find((element) => element?.isConnected)?.focus({ preventScroll: true })
  }).observe(document.body, { childList: true, subtree: true })
}
