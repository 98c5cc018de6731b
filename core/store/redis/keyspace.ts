/** The format's version is raised only together with a migration of what the earlier format stored. */
const FORMAT = 'v1'

/** Hash tags whose slots lie evenly across a Cluster. These, their order and `tagOf` are part of the stored format. */
const TAGS = ['18', '5x', 'dj', '3r', 'd2', 'pv', 'uh', 'iy', 'ly', 'h9', 'uv', 'q6', '9s', '5f', 'dt', 'ha']

/** A share of the keys that lives on one node and has one fence counter. */
export interface Tag {
  /** What the tag's keys start with. Redis hashes the first braces of a key, so nothing after this can move it. */
  readonly prefix: string
  readonly fenceCounter: string
}

/** The key that a feature's `space` has for `key` under `tag`. */
export function keyIn (tag: Tag, space: string, key: string): string {
  return `${tag.prefix}${space}:${key}`
}

/** Names keys as `<keyPrefix><namespace>:v1:{<tag>}:<feature>:<user's key>`. */
export class Keyspace {
  readonly root: string
  readonly tags: readonly Tag[]

  constructor (namespace: string, keyPrefix: string, counter: string) {
    this.root = `${keyPrefix}${namespace}:${FORMAT}:`
    this.tags = TAGS.map((tag) => {
      const prefix = `${this.root}{${tag}}:`
      return { prefix, fenceCounter: prefix + counter }
    })
  }

  /**
   * A key's tag is given by the top four bits of FNV-1a over its UTF-16 units. The hash is mixed once more, so that the
   * last unit reaches those bits.
   */
  tagOf (key: string): Tag {
    let hash = 0x811c9dc5
    for (let i = 0; i < key.length; i++) hash = Math.imul(hash ^ key.charCodeAt(i), 0x01000193)
    return this.tags[Math.imul(hash, 0x9e3779b1) >>> 28] as Tag
  }
}
