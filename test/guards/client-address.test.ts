import Fastify from 'fastify'
import t from 'tap'
import coordination, { clientAddress, titleRoutes } from '../../index.js'
import { code } from '../support/apps.js'

const of = (ip, options?) => clientAddress({ ip }, options)

t.test('one client has one string, however its address is written', async (t) => {
  const clients = {
    '192.0.2.7': [
      '192.0.2.7', ' 192.0.2.7 ', '192.0.2.7:51234', '192.000.002.007', '::ffff:192.0.2.7', '::FFFF:c000:207',
      '0:0:0:0:0:ffff:c000:0207', '[::ffff:192.0.2.7]:443', '64:ff9b::192.0.2.7', '64:FF9B:0::c000:207'
    ],
    '192.0.2.8': ['64:ff9b::c000:208'],
    '2001:db8:0:1::': [
      '2001:db8:0:1::1', '2001:DB8:0:1:ffff:ffff:ffff:ffff', '2001:0db8:0000:0001:0:0:0:2', '[2001:db8:0:1::3]',
      '[2001:db8:0:1::4]:8080', '2001:db8:0:1::5%eth0', '2001:db8:0:1::192.0.2.7'
    ],
    '2001:db8:0:2::': ['2001:db8:0:2::1'],
    unknown: [undefined, '', 'unknown', '_hidden', 'made-up-1', '192.0.2', '192.0.2.256', '2001:db8::1::2', '[]']
  }
  for (const [expected, spellings] of Object.entries(clients)) for (const ip of spellings) t.equal(of(ip), expected, ip)
})

t.test('ipv6Subnet says how much of an address names a client', async (t) => {
  t.equal(of('2001:db8:0:1ff::1', { ipv6Subnet: 56 }), '2001:db8:0:100::')
  t.equal(of('2001:DB8::0:1', { ipv6Subnet: 128 }), '2001:db8::1')
  t.equal(of('192.0.2.7', { ipv6Subnet: 0 }), '192.0.2.7')
  for (const ipv6Subnet of [-1, 129, '64']) t.throws(() => of('::1', { ipv6Subnet }), { message: /"ipv6Subnet"/ })
  t.throws(() => clientAddress('192.0.2.7'), code('INVALID_OPTION'))
})

t.test('twenty addresses of one network share a guard\'s limit, and that of the title routes', async (t) => {
  const app = Fastify({ trustProxy: true })
  t.teardown(() => app.close())
  await app.register(coordination, { redis: false })
  await app.register(titleRoutes, { user: 'trusted', rateLimit: { max: 3, allowList: ['192.0.2.9'] } })
  app.get('/', { preHandler: app.quotas.guard({ key: clientAddress, limit: 3, window: '1m' }) }, async () => 'ok')
  async function served (url, addressOf) {
    const all = Array.from({ length: 20 }, (_, n) => app.inject({ url, headers: { 'x-forwarded-for': addressOf(n) } }))
    return (await Promise.all(all)).filter(({ statusCode }) => statusCode === 200).length
  }
  const check = '/check-access?userId=ada&titleId=A'
  for (const url of ['/', check]) {
    t.equal(await served(url, (n) => n % 2 ? `2001:db8::${n}` : `[2001:DB8:0::${n}]:443`), 3)
    t.equal(await served(url, (n) => `192.0.2.7:${1000 + n}`), 3)
  }
  t.equal(await served(check, () => '::ffff:192.0.2.9'), 20, 'the allow list reads any spelling too')
})
