interface Node<Item> {
  readonly item: Item
  readonly priority: number
  size: number
  left: Node<Item> | undefined
  right: Node<Item> | undefined
}

type Tree<Item> = Node<Item> | undefined
type Compare<Item> = (a: Item, b: Item) => number

const sizeOf = <Item>(tree: Tree<Item>): number => tree?.size ?? 0

function resized<Item> (node: Node<Item>): Node<Item> {
  node.size = sizeOf(node.left) + 1 + sizeOf(node.right)
  return node
}

function join<Item> (left: Tree<Item>, right: Tree<Item>): Tree<Item> {
  if (left === undefined || right === undefined) return left ?? right
  if (left.priority > right.priority) {
    left.right = join(left.right, right)
    return resized(left)
  }
  right.left = join(left, right.left)
  return resized(right)
}

/** Puts `fresh` among the leaves, and then rotates it up past the nodes of a lower priority. */
function insert<Item> (tree: Tree<Item>, fresh: Node<Item>, compare: Compare<Item>): Node<Item> {
  if (tree === undefined) return fresh
  const follows = compare(fresh.item, tree.item) > 0
  const child = insert(follows ? tree.right : tree.left, fresh, compare)
  if (follows) tree.right = child
  else tree.left = child
  tree.size++
  if (child.priority <= tree.priority) return tree
  if (follows) [tree.right, child.left] = [child.left, tree]
  else [tree.left, child.right] = [child.right, tree]
  resized(tree)
  return resized(child)
}

function remove<Item> (tree: Tree<Item>, item: Item, compare: Compare<Item>): Tree<Item> {
  if (tree === undefined) return undefined
  if (tree.item === item) return join(tree.left, tree.right)
  if (compare(item, tree.item) > 0) tree.right = remove(tree.right, item, compare)
  else tree.left = remove(tree.left, item, compare)
  return resized(tree)
}

/**
 * What a sorted set is in Redis: items in order, with ranks, all in O(log n). It is a treap.
 * No two items may compare as equal, and an item's order must not change while it is in here.
 */
export class Ranking<Item> {
  readonly #compare: Compare<Item>
  #root: Tree<Item>

  constructor (compare: Compare<Item>) {
    this.#compare = compare
  }

  get size (): number {
    return sizeOf(this.#root)
  }

  add (item: Item): void {
    const node = { item, priority: Math.random(), size: 1, left: undefined, right: undefined }
    this.#root = insert(this.#root, node, this.#compare)
  }

  delete (item: Item): void {
    this.#root = remove(this.#root, item, this.#compare)
  }

  /** How many items come before `item`. */
  rankOf (item: Item): number {
    let rank = 0
    for (let node = this.#root; node !== undefined;) {
      const follows = this.#compare(item, node.item) > 0
      if (follows) rank += sizeOf(node.left) + 1
      node = follows ? node.right : node.left
    }
    return rank
  }

  at (rank: number): Item | undefined {
    let node = this.#root
    while (node !== undefined && rank !== sizeOf(node.left)) {
      const follows = rank > sizeOf(node.left)
      if (follows) rank -= sizeOf(node.left) + 1
      node = follows ? node.right : node.left
    }
    return node?.item
  }

  /** Up to `count` items, from the rank `first` on. */
  slice (first: number, count: number): Item[] {
    const items: Item[] = []
    while (items.length < count) {
      const item = this.at(first + items.length)
      if (item === undefined) break
      items.push(item)
    }
    return items
  }
}
