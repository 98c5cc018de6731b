import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { build } from 'esbuild'

/** Bundles an app into `folder` and gives the file. An app that was killed is then back in a moment. */
export async function bundleApp (entry: URL, folder: string): Promise<string> {
  const outfile = join(folder, 'app.mjs')
  await build({
    entryPoints: [fileURLToPath(entry)],
    outfile,
    bundle: true,
    platform: 'node',
    format: 'esm',
    banner: {
      js: 'import { createRequire as makeRequire } from "node:module"; const require = makeRequire(import.meta.url);'
    }
  })
  return outfile
}
