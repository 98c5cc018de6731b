import { Command, type Redis } from 'ioredis'
import { InvalidOption } from '../../../common/errors.js'
import { within } from '../../../runtime/time-limit.js'
import { readServerInfo, type ServerInfo } from '../durability/primaries.js'
import type { RedisEngine } from '../engine.js'
import { withoutSecrets } from '../errors.js'
import type { Tag } from '../keyspace.js'
import lua from '../lua.generated.js'
import { pingAll, refusalIn } from '../ping.js'
import { connectSideClient, createSideClient, databaseOf, destroy, isCluster } from './clients.js'
import type { Connection } from './connection.js'
import { isPermanent, Unusable } from './obstacles.js'

// What a server can do is found out by trying, since services of one name differ by plan, setting and version.

const PROBE = lua.probe.join('\n')

/** How long the boot waits for a node of a Cluster that has none of the suite's keys now. */
const OTHER_NODE_MS = 1000

/** Gives what the primaries that have the suite's keys say of themselves. It throws if any node is unfit. */
export async function inspectServers (redis: RedisEngine): Promise<ServerInfo[]> {
  const { connection, keyspace, primaries, eviction } = redis
  const inUse = [...new Set(keyspace.tags.flatMap((tag) => primaries.of(tag) ?? []))]
  const [infos, others] = await Promise.all([
    Promise.all(inUse.map((primary) => primary.read())),
    Promise.all(otherNodes(connection, keyspace.tags).map(inspectOtherNode))
  ])
  const outdated = infos.find(({ version = '' }) => /^([0-5]\.|6\.[01]\.)/.test(version))
  if (outdated !== undefined) throw new Unusable(`it is version ${outdated.version}, and 6.2 is the oldest that works`)
  eviction.assertSafe([...infos, ...others.flat()])
  return infos
}

/** A failover or the move of a slot can give any node of a Cluster the suite's keys. */
function otherNodes (connection: Connection, tags: readonly Tag[]): Redis[] {
  const { client } = connection
  const inUse = new Set(tags.map(({ prefix }) => connection.clientOf(prefix)))
  return isCluster(client) ? client.nodes('all').filter((node) => !inUse.has(node)) : []
}

async function inspectOtherNode (node: Redis): Promise<ServerInfo[]> {
  const client = createSideClient(node)
  const reading = connectSideClient(client).then(() => readServerInfo(client))
  return within(OTHER_NODE_MS, reading).then((info) => [info], () => []).finally(() => destroy(client))
}

/** Finds out whether one script may have several tags. It throws if some tag cannot be written to at all. */
export async function tryScripts ({ connection, keyspace: { tags } }: RedisEngine): Promise<void> {
  const { client } = connection
  if (isCluster(client)) return
  try {
    await tryScript(connection, client, tags)
    connection.oneTagPerScript = false
  } catch (error) {
    if (!isPermanent(error)) throw error
    await Promise.all(tags.map((tag) => tryScript(connection, client, [tag])))
  }
}

async function tryScript (connection: Connection, client: Redis, tags: readonly Tag[]): Promise<void> {
  const database = databaseOf(client)
  const keys = tags.map(({ prefix }) => `${prefix}probe`)
  const command = new Command('eval', [PROBE, keys.length, ...keys, database], { replyEncoding: 'utf8' })
  const noDatabase: unknown = await connection.send(command, command.promise).catch((error: unknown) => {
    const { message } = withoutSecrets(error)
    if (!message.startsWith('MOVED')) throw error
    throw new Unusable(`it is one node of a Cluster, and sends keys to another (${message}). `
      + 'Pass `new Cluster([{ host, port }])` from ioredis in its place.')
  })
  if (typeof noDatabase !== 'string') return
  throw new InvalidOption(`The client for ${connection.address} is in database 0, since it could not select database `
    + `${database}: ${noDatabase}. Pass a client for a database that it can select.`)
}

/** Gives what a primary says to WAIT, if one refuses it. */
export async function tryWait (connection: Connection): Promise<string | undefined> {
  try {
    // Waiting for no replica blocks nothing.
    await Promise.all(connection.primaries().map((primary) => primary.wait(0, 1)))
    return undefined
  } catch (error) {
    if (!isPermanent(error)) throw error
    return withoutSecrets(error).message.trim()
  }
}

/**
 * Turns to channels for each tag if a script may publish on those and not on the shared ones. Only a refusal counts:
 * a message that is merely late must not move this instance to channels on which the others do not listen.
 */
export async function chooseChannels (redis: RedisEngine, instance: string): Promise<void> {
  const { channels, connection } = redis
  const canPublish = async (perTag: boolean): Promise<boolean> => {
    channels.perTag = perTag
    return refusalIn(await pingAll(redis, { instance, topic: 'store:probe' })) === undefined
  }
  if (!connection.oneTagPerScript || await canPublish(false)) return
  channels.perTag = await canPublish(true)
}
