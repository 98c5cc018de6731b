import tap from 'tap'
import { testScenarios } from './scenarios.js'
import { startExample } from './support.js'

tap.setTimeout(180_000)

tap.test('the example app in memory', { timeout: 180_000 }, async (t) => {
  const app = await startExample(t)
  testScenarios(t, app, app)
})
