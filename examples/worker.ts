// A worker with no HTTP server. It runs the title queue's tasks for an example app that has PREPARE=remote.
import closeWithGrace from 'close-with-grace'
import { createCoordination } from 'fastify-coordination/core'
import { titleQueue } from './titles.js'

// The same Redis and the same queue options make this one more instance of the app's queue.
const suite = await createCoordination({ redis: process.env.REDIS_URL, titleQueue })

// On SIGTERM or Ctrl-C, the worker starts no more tasks, finishes the one that is running, and disconnects.
closeWithGrace({ delay: 15_000 }, () => suite.close())

console.log(`Worker ${process.pid} is waiting for tasks`)
