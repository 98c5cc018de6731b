import { render } from 'preact'
import { Playground } from './playground.js'

// The second click of a double click would hit whatever the first has put under the pointer.
addEventListener('click', (event) => event.detail > 1 && event.stopPropagation(), true)

render(<Playground />, document.body)
