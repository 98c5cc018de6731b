import js from '@eslint/js'
import stylistic from '@stylistic/eslint-plugin'
import { defineConfig, globalIgnores } from 'eslint/config'
import globals from 'globals'
import typescript from 'typescript-eslint'

export default defineConfig(
  globalIgnores(['dist', '.tap', '.tools', '**/*.generated.ts']),
  js.configs.recommended,
  typescript.configs.recommended,
  stylistic.configs.customize({ braceStyle: '1tbs', commaDangle: 'never', arrowParens: true, quoteProps: 'as-needed', jsx: false }),
  {
    languageOptions: { globals: globals.node },
    rules: {
      '@stylistic/space-before-function-paren': ['error', 'always'],
      '@stylistic/max-statements-per-line': 'off',
      '@typescript-eslint/no-unused-vars': ['error', { argsIgnorePattern: '^_', ignoreRestSiblings: true }]
    }
  },
  {
    files: ['index.ts', '{core,plugins,routes,client,examples}/**/*.ts'],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/explicit-module-boundary-types': 'error',
      '@typescript-eslint/no-floating-promises': ['error', {
        allowForKnownSafePromises: [{ from: 'package', package: 'fastify', name: ['FastifyInstance', 'FastifyReply', 'SafePromiseLike'] }]
      }],
      '@typescript-eslint/no-unnecessary-type-assertion': 'error'
    }
  },
  { files: ['**/page/*.js'], languageOptions: { globals: globals.browser } }
)
