import js from '@eslint/js'
import stylistic from '@stylistic/eslint-plugin'
import { defineConfig, globalIgnores } from 'eslint/config'
import globals from 'globals'
import typescript from 'typescript-eslint'

const FEATURES = ['locks', 'dedupe', 'quotas', 'title-queue', 'redlock', 'journal']

/** The parts of core/ from the bottom up. Each imports only those before it. */
const LAYERS = [['common'], ['runtime'], ['postgres'], ['store'], ['lease'], FEATURES]

const FASTIFY = { regex: '^(fastify|fastify-plugin|@fastify/(?!error$).*)$', message: 'core/ has no Fastify in it.' }
const HTTP = { regex: '^(node:)?http[2s]?$', message: 'core/ knows nothing of HTTP.' }
const BACKEND = { regex: '/(memory|redis)(-store|-queue)?\\.js$', message: 'Only core/backends/ chooses a backend.' }

const notFrom = (names, message) => ({ regex: `^(\\.\\.?/)+(core/)?(${names.join('|')})(/|\\.js$)`, message })
const upwards = (...names) => notFrom(names, 'Imports run routes → plugins → features → store → runtime → common.')
const forbid = (files, ...patterns) => ({ files, rules: { 'no-restricted-imports': ['error', { patterns }] } })

/** The title queue runs its tasks under locks and a quota's line is one, so they may use that feature's helper. */
function otherFeatures (name) {
  const others = FEATURES.filter((other) => other !== name)
  const helper = ['title-queue', 'quotas'].includes(name) ? '(?!locks/(locks|types|backend)\\.js$)' : ''
  return { regex: `^(\\.\\./)+${helper}(${others.join('|')})/`, message: 'A feature uses only the helper of another.' }
}

const importRules = [
  forbid(['core/*.ts', 'core/backends/*.ts'], FASTIFY, HTTP, upwards('plugins', 'routes')),
  ...LAYERS.flatMap((names, level) => names.map((name) => forbid(
    [`core/${name}/**/*.ts`],
    FASTIFY,
    HTTP,
    upwards('plugins', 'routes', 'backends', 'index', ...LAYERS.slice(level + 1).flat()),
    ...names === FEATURES ? [otherFeatures(name)] : [],
    ...names === FEATURES && name !== 'redlock' ? [{ ...BACKEND, regex: '^\\./(memory|redis)\\.js$|-queue\\.js$' }] : []
  ))),
  forbid(['plugins/**/*.ts'], upwards('routes'), { ...BACKEND, regex: `core/.*${BACKEND.regex}` }),
  forbid(
    ['routes/**/*.ts'],
    notFrom(['titles', 'admin'], 'What titles/ and admin/ share belongs in shared/, which imports from neither.'),
    { ...BACKEND, regex: `core/.*${BACKEND.regex}` }
  )
]

export default defineConfig(
  globalIgnores(['dist', '.tap', '.tools', '**/*.generated.ts']),
  js.configs.recommended,
  typescript.configs.recommended,
  stylistic.configs.customize({
    braceStyle: '1tbs', commaDangle: 'never', arrowParens: true, quoteProps: 'as-needed', jsx: true
  }),
  {
    languageOptions: { globals: globals.node },
    rules: {
      '@stylistic/space-before-function-paren': ['error', 'always'],
      '@stylistic/max-statements-per-line': 'off',
      '@stylistic/max-len': ['error', { code: 120 }],
      '@typescript-eslint/no-unused-vars': ['error', { argsIgnorePattern: '^_', ignoreRestSiblings: true }]
    }
  },
  {
    files: ['index.ts', '{core,plugins,routes,client,postgres,examples}/**/*.{ts,tsx}'],
    languageOptions: { parserOptions: { project: ['tsconfig.json', 'tsconfig.page.json'] } },
    rules: {
      '@typescript-eslint/explicit-module-boundary-types': 'error',
      '@typescript-eslint/no-floating-promises': ['error', {
        allowForKnownSafePromises: [
          { from: 'package', package: 'fastify', name: ['FastifyInstance', 'FastifyReply', 'SafePromiseLike'] }
        ]
      }],
      '@typescript-eslint/no-unnecessary-type-assertion': 'error'
    }
  },
  importRules,
  {
    files: ['**/page/**/*.{ts,tsx}'],
    languageOptions: { globals: globals.browser },
    // These would put each word of a sentence on a line of its own, and each attribute of a long tag.
    rules: Object.fromEntries([
      'jsx-one-expression-per-line', 'jsx-first-prop-new-line', 'jsx-max-props-per-line',
      'jsx-closing-bracket-location', 'jsx-wrap-multilines', 'jsx-closing-tag-location', 'multiline-ternary'
    ].map((rule) => [`@stylistic/${rule}`, 'off']))
  }
)
