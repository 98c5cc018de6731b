export const USERS = ['mia', 'noor', 'sam', 'zoe']

export const byId = (id) => document.getElementById(id)

export function element (tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties)
  node.append(...children)
  return node
}

/** Adds a copy of a template to `parent`, under a heading that is also its accessible name. */
export function addCard (template, parent, name) {
  const card = byId(template).content.firstElementChild.cloneNode(true)
  card.ariaLabel = card.querySelector('h3').textContent = name
  byId(parent).append(card)
  return card
}

/** Leaves equal text alone, so that a selection survives. */
export function write (node, text) {
  if (node.textContent !== text) node.textContent = text
}

/** Gives `node` the user's colour. Users who came by other ways than this page are grey. */
export function tint (node, userId) {
  node.dataset.tint = USERS.indexOf(userId)
  return node
}

export const initial = (userId = '') => [...userId][0]?.toUpperCase() ?? ''
