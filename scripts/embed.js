// Turns each `lua/` and `page/` folder into a module beside it, so that the package reads no file at run time.
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { basename, extname, join } from 'node:path'

const root = join(import.meta.dirname, '..')

const withoutComments = (lua) =>
  lua
    .split('\n')
    .map((line) => line.trim())
    .filter((line) => line && !line.startsWith('--'))
    .join('\n')

function embed (folder) {
  const entries = readdirSync(folder).sort().map((file) => {
    const text = readFileSync(join(folder, file), 'utf8')
    return extname(file) === '.lua' ? [basename(file, '.lua'), withoutComments(text)] : [file, text]
  })
  const target = `${folder}.generated.ts`
  const source = `// Written by scripts/embed.js from ./${basename(folder)}/.\nexport default ${JSON.stringify(Object.fromEntries(entries), null, 2)}\n`
  if (!existsSync(target) || readFileSync(target, 'utf8') !== source) writeFileSync(target, source)
}

for (const top of ['core', 'routes'].filter((name) => existsSync(join(root, name)))) {
  for (const path of readdirSync(join(root, top), { recursive: true })) {
    if (['lua', 'page'].includes(basename(path))) embed(join(root, top, path))
  }
}
