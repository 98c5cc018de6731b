import tap from 'tap'
import { testScenarios } from './scenarios.js'
import { startExample } from './support.js'

tap.setTimeout(180_000)

tap.test('the example app in memory', { timeout: 180_000 }, async (t) => {
  // This test runs the example from its source, as `npm start` does.
  const app = await startExample(t, { COMPILED: '', DATABASE_URL: '' })
  testScenarios(t, app, app)
})
