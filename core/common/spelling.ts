/** A name without its case and separators, so that `turn_id` and `turnID` compare as equal. */
export function plainName (name: string): string {
  return name.toLowerCase().replace(/[\s_-]/g, '')
}

/** Gives the one of `names` that `given` spells in another way or with one typo, if there is one. */
export function misspeltName (given: string, names: readonly string[]): string | undefined {
  const plain = plainName(given)
  return names.find((name) => plainName(name) === plain) ?? names.find((name) => isOneTypoAway(plain, plainName(name)))
}

/**
 * Whether `typed` has one letter added, dropped or changed, or two neighbours swapped. Another first letter usually
 * makes another word, as with `mocks` and `locks`, and so does any change to a word of two letters.
 */
function isOneTypoAway (typed: string, word: string): boolean {
  if (word.length <= 2 || typed[0] !== word[0]) return false
  let same = 0
  while (same < typed.length && typed[same] === word[same]) same++
  const [x, y] = [typed.slice(same), word.slice(same)]
  const swapped = x.charAt(1) + x.charAt(0) + x.slice(2)
  return x.slice(1) === y || x === y.slice(1) || x.slice(1) === y.slice(1) || swapped === y
}
