import { join } from 'node:path'
import t from 'tap'
import ts from 'typescript'
import { pages, root, samplesOf } from './pages.js'

t.setTimeout(180_000)

const mistakes = {
  path: 'mistakes.md',
  text: [
    'await app.locks.acquire(sku, { tll: 5 })',
    'await stock.sell(sku, { fence: (await app.locks.acquire(sku)).handle })',
    'import { Mutex } from "fastify-coordination"'
  ].map((code) => '```ts\n' + code + '\n```\n').join('')
}

// Each sample is a module of its own, and all are in one program, which reads the real types only once.
const samples = new Map(
  [...pages, mistakes]
    .flatMap(samplesOf)
    .map((sample, index) => [join(import.meta.dirname, `sample-${index}.ts`), sample])
)
const prelude = join(import.meta.dirname, 'prelude.d.ts')
const { config } = ts.readConfigFile(join(root, 'tsconfig.json'), ts.sys.readFile)
const { options } = ts.parseJsonConfigFileContent(config, ts.sys, root)
options.moduleDetection = ts.ModuleDetectionKind.Force
// Otherwise a mistake in the prelude would turn a stand-in into `any`.
options.skipLibCheck = false

const host = ts.createCompilerHost(options)
host.readFile = (file) => samples.get(file)?.code ?? ts.sys.readFile(file)
const program = ts.createProgram([prelude, ...samples.keys()], options, host)

function errorsIn (file: string) {
  const source = program.getSourceFile(file)
  if (source === undefined) throw new Error(`${file} is not in the program`)
  return [...program.getSyntacticDiagnostics(source), ...program.getSemanticDiagnostics(source)]
    .map(({ messageText }) => ts.flattenDiagnosticMessageText(messageText, ' '))
}

t.same(errorsIn(prelude), [], 'the stand-ins compile')
for (const [file, { path, line }] of samples) {
  if (path === mistakes.path) t.equal(errorsIn(file).length, 1, `the mistake on line ${line} is found`)
  else t.same(errorsIn(file), [], `the sample at ${path}:${line} compiles`)
}
