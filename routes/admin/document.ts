import { createHash } from 'node:crypto'
import files from './page.generated.js'

/** Browsers hash inline text after they have normalised its line ends. */
const normalize = (text: string): string => text.replaceAll('\r\n', '\n')
const hashSource = (text: string): string => `'sha256-${createHash('sha256').update(text).digest('base64')}'`

const style = normalize(files.style)
const script = normalize(files.script)

/**
 * Gives the page as one document, so that it needs to know nothing of the path at which it is served. The console's
 * page gets its `screen`. The page of one queue gets what the console would ask its session for.
 */
export function pageFor (data: { screen: string } | { history: boolean }): string {
  const attributes = Object.entries(data).map(([name, value]) => ` data-${name}="${value}"`).join('')
  return files.html
    .replace('<body', (start) => start + attributes)
    .replace('</style>', (end) => style + end)
    .replace('</script>', (end) => script + end)
}

/** Lets the page run its own style and script, talk to its own origin, and nothing else. */
export const pageHeaders = {
  'content-type': 'text/html; charset=utf-8',
  'content-security-policy': [
    'default-src \'none\'',
    `script-src ${hashSource(script)}`,
    `style-src ${hashSource(style)}`,
    'connect-src \'self\'',
    'img-src data:',
    'base-uri \'none\'',
    'form-action \'none\'',
    'frame-ancestors \'none\'',
    'require-trusted-types-for \'script\''
  ].join('; '),
  'x-frame-options': 'DENY',
  'x-content-type-options': 'nosniff',
  'referrer-policy': 'same-origin'
}
