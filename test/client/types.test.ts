import { fileURLToPath } from 'node:url'
import tap from 'tap'
import ts from 'typescript'

tap.test('the client compiles for a browser from its own files and the status types, without Node', async (t) => {
  const folder = fileURLToPath(new URL('../../client/', import.meta.url))
  const program = ts.createProgram([`${folder}index.ts`], {
    strict: true,
    noEmit: true,
    skipLibCheck: true,
    types: [],
    lib: ['lib.es2022.d.ts', 'lib.dom.d.ts'],
    target: ts.ScriptTarget.ES2022,
    module: ts.ModuleKind.NodeNext
  })
  t.strictSame(
    ts.getPreEmitDiagnostics(program).map(({ messageText }) => ts.flattenDiagnosticMessageText(messageText, '\n')),
    []
  )
  const sources = program.getSourceFiles().filter((file) => !program.isSourceFileDefaultLibrary(file))
  t.strictSame(sources.map(({ fileName }) => fileName).filter((name) => !name.startsWith(folder)), [
    fileURLToPath(new URL('../../core/title-queue/status-types.ts', import.meta.url))
  ])
})
