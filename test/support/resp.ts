/** Gives a listener for a socket's `data` that calls `onFrame` with each whole RESP2 or RESP3 value. */
export function splitFrames (onFrame: (frame: Buffer) => void): (chunk: Buffer) => void {
  let rest: Buffer = Buffer.alloc(0)
  return (chunk) => {
    rest = rest.length === 0 ? chunk : Buffer.concat([rest, chunk])
    for (let end = endOf(rest, 0); end !== undefined; end = endOf(rest, 0)) {
      const frame = rest.subarray(0, end)
      rest = rest.subarray(end)
      onFrame(frame)
    }
  }
}

/** Where the value at `start` ends, or nothing if it has not all arrived. */
function endOf (bytes: Buffer, start: number): number | undefined {
  const lineEnd = bytes.indexOf('\r\n', start)
  if (lineEnd === -1) return undefined
  const type = bytes.toString('latin1', start, start + 1)
  const size = Number(bytes.toString('latin1', start + 1, lineEnd))
  let end: number | undefined = lineEnd + 2

  if ('$=!'.includes(type) && size >= 0) return end + size + 2 <= bytes.length ? end + size + 2 : undefined
  const members = '*>~'.includes(type) ? size : type === '%' ? size * 2 : 0
  for (let member = 0; member < members && end !== undefined; member++) end = endOf(bytes, end)
  return end
}

/** The first string of a command or a pushed message, in lower case. */
export function firstWord (frame: Buffer): string {
  return /^[*>]\d+\r\n\$\d+\r\n([^\r]*)/.exec(frame.toString('latin1', 0, 48))?.[1]?.toLowerCase() ?? ''
}
