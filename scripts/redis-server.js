// Finds the Redis server that the tests start, and installs one where that takes no password.
import { spawnSync } from 'node:child_process'
import { join } from 'node:path'

const TOOLS = join(import.meta.dirname, '..', '.tools', 'redis')
const CANDIDATES = ['redis-server', 'valkey-server', join(TOOLS, 'bin', 'redis-server')]

const conda = (program) => ({ steps: [[program, 'create', '-y', '-p', TOOLS, '--override-channels', '-c', 'conda-forge', 'redis-server']] })

/** In order of preference. Conda comes first because it changes nothing outside this folder. */
const INSTALLERS = [
  conda('micromamba'),
  conda('mamba'),
  conda('conda'),
  { root: true, steps: [['apt-get', 'update'], ['apt-get', 'install', '-y', '--no-install-recommends', 'redis-server']] },
  { root: true, steps: [['dnf', 'install', '-y', 'redis']] },
  { root: true, steps: [['apk', 'add', 'redis']] },
  { steps: [['brew', 'install', 'redis']] }
]

const HOW_TO_INSTALL = `The tests need Redis 7 or later, and could not install it without a password. Run one of these, then try again:
  sudo apt-get install redis-server    (Debian, Ubuntu)
  sudo dnf install redis               (Fedora)
  brew install redis                   (macOS)
  conda install -c conda-forge redis-server
Or set REDIS_SERVER to the path of a redis-server or valkey-server.`

const succeeds = ([program, ...args], stdio = 'ignore') => spawnSync(program, args, { stdio }).status === 0
const runs = (program) => succeeds([program, '--version'])

function install ({ root = false, steps }) {
  const [[program]] = steps
  const sudo = root && process.getuid?.() !== 0 ? ['sudo', '-n'] : []
  if (!runs(program) || (sudo.length > 0 && !succeeds([...sudo, 'true']))) return false
  console.log(`Installing it with ${program}.`)
  return steps.every((step) => succeeds([...sudo, ...step], ['ignore', 'inherit', 'inherit']))
}

/** Gives the server's program, or throws an error that says what to install. */
export function provideRedisServer () {
  const named = process.env.REDIS_SERVER
  if (named) {
    if (runs(named)) return named
    throw new Error(`REDIS_SERVER names "${named}", which does not run.`)
  }

  const present = CANDIDATES.find(runs)
  if (present) return present

  console.log('The tests need redis-server, which is missing.')
  for (const installer of INSTALLERS) {
    const installed = install(installer) && CANDIDATES.find(runs)
    if (installed) return installed
  }
  throw new Error(HOW_TO_INSTALL)
}
