// A contender's process. It is plain JavaScript so that Node runs it, dist/ and the peers with no loader in between.

import { Session } from 'node:inspector/promises'

const inspector = new Session()

const methods = {
  async start (file, settings) {
    const { start } = await import(`./${file}.js`)
    Object.assign(methods, await start(settings))
  },
  cpu () {
    const { user, system } = process.cpuUsage()
    return user + system
  },
  async startProfile () {
    inspector.connect()
    await inspector.post('Profiler.enable')
    await inspector.post('Profiler.setSamplingInterval', { interval: 250 })
    await inspector.post('Profiler.start')
  },
  async stopProfile () {
    return (await inspector.post('Profiler.stop')).profile
  }
}

// Any error ends the process, and with it the run.
process.on('message', async ([method, ...args]) => process.send({ result: await methods[method](...args) }))
process.on('disconnect', () => process.exit())
