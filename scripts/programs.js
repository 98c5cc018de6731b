// Finds the programs that the tests start, and installs them where that takes no password.
import { spawnSync } from 'node:child_process'
import { accessSync, constants, existsSync, readdirSync } from 'node:fs'
import { delimiter, join, resolve } from 'node:path'

const REDIS_FOLDER = join(import.meta.dirname, '..', '.tools', 'redis')
const POSTGRES_FOLDER = join(import.meta.dirname, '..', '.tools', 'postgres')
const NODE_FOLDER = join(import.meta.dirname, '..', '.tools', 'newest-node')

const conda = (folder, name) => ['micromamba', 'mamba', 'conda'].map((tool) => ({
  steps: [[tool, 'create', '-y', '-p', folder, '--override-channels', '-c', 'conda-forge', name]]
}))
const apt = (name) => ({
  root: true,
  steps: [
    ['apt-get', 'update'],
    ['apt-get', 'install', '-y', '--no-install-recommends', name]
  ]
})
const dnf = (name) => ({ root: true, steps: [['dnf', 'install', '-y', name]] })
const apk = (name) => ({ root: true, steps: [['apk', 'add', name]] })
const brew = (...args) => ({ steps: [['brew', 'install', ...args]] })

export const REDIS = {
  name: 'Redis 7 or later',
  variable: 'REDIS_SERVER',
  candidates: ['redis-server', 'valkey-server', join(REDIS_FOLDER, 'bin', 'redis-server')],
  // Conda comes first because it changes nothing outside this folder.
  installers: [
    ...conda(REDIS_FOLDER, 'redis-server'),
    apt('redis-server'), dnf('redis'), apk('redis'), brew('redis')
  ],
  byHand: [
    'sudo apt-get install redis-server    (Debian, Ubuntu)',
    'sudo dnf install redis               (Fedora)',
    'brew install redis                   (macOS)',
    'conda install -c conda-forge redis-server'
  ]
}

/** Debian keeps each version's programs in a folder of its own, which is not on the `PATH`. */
const DEBIAN_POSTGRES = '/usr/lib/postgresql'
const postgresInstallers = [
  conda(POSTGRES_FOLDER, 'postgresql'),
  [apt('postgresql'), dnf('postgresql-server'), apk('postgresql'), brew('postgresql')]
]

export const POSTGRES = {
  name: 'PostgreSQL',
  variable: 'POSTGRES',
  get candidates () {
    const versions = existsSync(DEBIAN_POSTGRES) ? readdirSync(DEBIAN_POSTGRES).sort((a, b) => b - a) : []
    const folders = [...versions.map((version) => join(DEBIAN_POSTGRES, version)), POSTGRES_FOLDER]
    return ['postgres', ...folders.map((folder) => join(folder, 'bin', 'postgres'))]
  },
  // Under root the tests run PostgreSQL as another user, who may not be able to read this folder.
  installers: (process.getuid?.() === 0 ? postgresInstallers.toReversed() : postgresInstallers).flat(),
  byHand: [
    'sudo apt-get install postgresql      (Debian, Ubuntu)',
    'sudo dnf install postgresql-server   (Fedora)',
    'brew install postgresql              (macOS)',
    'conda install -c conda-forge postgresql'
  ]
}

export const PGBOUNCER = {
  name: 'PgBouncer',
  variable: 'PGBOUNCER',
  candidates: ['pgbouncer', '/usr/sbin/pgbouncer'],
  installers: [apt('pgbouncer'), dnf('pgbouncer'), apk('pgbouncer'), brew('pgbouncer')],
  byHand: [
    'sudo apt-get install pgbouncer       (Debian, Ubuntu)',
    'sudo dnf install pgbouncer           (Fedora)',
    'brew install pgbouncer               (macOS)'
  ]
}

export const FAKETIME = {
  name: 'faketime',
  variable: 'FAKETIME_PROGRAM',
  candidates: ['faketime'],
  installers: [apt('faketime'), dnf('libfaketime'), apk('libfaketime')],
  byHand: [
    'sudo apt-get install faketime        (Debian, Ubuntu)',
    'sudo dnf install libfaketime         (Fedora)'
  ]
}

export const CHROMIUM = {
  name: 'Chromium or Chrome',
  variable: 'CHROMIUM',
  candidates: [
    'chromium', 'chromium-browser', 'google-chrome',
    '/Applications/Google Chrome.app/Contents/MacOS/Google Chrome', '/Applications/Chromium.app/Contents/MacOS/Chromium'
  ],
  installers: [apt('chromium'), dnf('chromium'), apk('chromium'), brew('--cask', 'google-chrome')],
  byHand: [
    'sudo apt-get install chromium        (Debian)',
    'sudo snap install chromium           (Ubuntu)',
    'sudo dnf install chromium            (Fedora)',
    'brew install --cask google-chrome    (macOS)'
  ]
}

export const NEWEST_NODE = {
  name: 'the newest Node',
  variable: 'NEWEST_NODE',
  candidates: [join(NODE_FOLDER, 'bin', 'node')],
  installers: conda(NODE_FOLDER, 'nodejs')
}

const succeeds = ([program, ...args], stdio = 'ignore') => spawnSync(program, args, { stdio }).status === 0

function runs (path) {
  try {
    accessSync(path, constants.X_OK)
  } catch {
    return false
  }
  return succeeds([path, '--version'])
}

/** The full path of a program that runs, since Playwright does not search `PATH`. */
function locate (command) {
  const folders = command.includes('/') ? ['.'] : (process.env.PATH ?? '').split(delimiter)
  return folders.map((folder) => resolve(folder, command)).find(runs)
}

function install ({ root = false, steps }) {
  const [[tool]] = steps
  const sudo = root && process.getuid?.() !== 0 ? ['sudo', '-n'] : []
  if (!locate(tool) || (sudo.length > 0 && !succeeds([...sudo, 'true']))) return false
  console.log(`Installing it with ${tool}.`)
  return steps.every((step) => succeeds([...sudo, ...step], ['ignore', 'inherit', 'inherit']))
}

/** Gives the program's path if it is there already. Throws if its variable names something that does not run. */
export function find ({ variable, candidates }) {
  const named = process.env[variable]
  for (const command of named ? [named] : candidates) {
    const path = locate(command)
    if (path) return path
  }
  if (named) throw new Error(`${variable} names "${named}", which does not run.`)
}

/** Gives the program's path, unless it is missing and cannot be installed. */
export function findOrInstall (program) {
  const present = find(program)
  if (present) return present

  console.log(`The tests need ${program.name}, which is missing.`)
  for (const installer of program.installers) {
    const installed = install(installer) && find(program)
    if (installed) return installed
  }
}

/** Gives the program's path, or throws an error that says what to install. */
export function provide (program) {
  const path = findOrInstall(program)
  if (path) return path

  const { name, variable, byHand } = program
  throw new Error([
    `Could not install ${name} without a password. Run one of these, then try again:`,
    ...byHand.map((line) => `  ${line}`),
    `Or set ${variable} to the program's path.`
  ].join('\n'))
}
