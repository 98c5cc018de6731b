/** What `npm start` prints. */
export function thingsToTry (url: string, store: 'memory' | 'redis'): string {
  const post = (path: string, body: object): string =>
    `curl ${url}${path} -H 'content-type: application/json' -d '${JSON.stringify(body)}'`
  const place = store === 'redis' ? 'Redis' : 'memory; set REDIS_URL to share it between instances'
  return `
Listening on ${url} with its state in ${place}.

Play several users of the title queue at ${url}/
See locks, requests, quotas and titles, and step in, at ${url}/admin
See the same as someone who may only look at ${url}/viewer
Read about its routes, and try them, at ${url}/docs

Queue for a title. Preparing it takes 5 s, and then it is yours for 60 s:
  ${post('/request-title', { userId: 'ada', titleId: 'A' })}
  curl '${url}/check-access?userId=ada&titleId=A&wait=20s'
  ${post('/abort-title', { userId: 'ada', titleId: 'A' })}

Run five jobs on a lab's three pixels, and have a bot announce a turn:
  for i in 1 2 3 4 5; do npx fastify-coordination run --url ${url}/lab --title pixel -- sleep 3 & done; wait
  curl -X POST ${url}/bot/duke/ada

Send one request twice at once. The duplicate is refused, or shares the answer:
  curl '${url}/process?id=1' & curl '${url}/process?id=1'; wait
  curl '${url}/process-shared?id=1' & curl '${url}/process-shared?id=1'; wait

Fill a wallet, send some of it on and buy an image. Each happens once, however often you repeat its line:
  ${post('/wallet/ada/top-up', { cents: 500 })} -H 'idempotency-key: top-up-1'
  ${post('/wallet/ada/transfer', { to: 'bob', cents: 30 })} -H 'idempotency-key: transfer-1'
  curl -X POST ${url}/wallet/ada/images -H 'idempotency-key: image-1'
  curl ${url}/wallet/ada

Pay without a database, or deliver a webhook. Repeat either, and the first answer comes back without the work:
  ${post('/pay/ada', { cents: 500 })} -H 'idempotency-key: order-1'
  ${post('/webhook', { eventId: 'event-1' })}

Take a lock for 10 s, scan an asset (three times in five minutes at most), buy one of 100 items:
  ${post('/lock', { key: 'report' })}
  curl -X POST ${url}/scan/ada/asset-1
  curl -X POST ${url}/buy/sneakers

Run into a plan's burst, break off a streamed answer and see what it cost, pace calls to five a second:
  for i in 1 2 3 4 5 6; do curl -i ${url}/search/ada; done
  curl -N -m 0.5 -X POST ${url}/chat/ada; curl ${url}/chat/ada/usage
  for i in $(seq 12); do curl -X POST ${url}/sms & done; wait

Ask the gateway, have its provider pause every instance for 2 s, and get locked out by wrong keys:
  ${post('/gateway/ada/completions', { prompt: 'Hello' })} -i
  ${post('/gateway/ada/completions', { prompt: 'busy' })}
  for i in 1 2 3 4 5 6; do ${post('/gateway/login', { key: 'a guess' })}; done

Share a pool of three, read beside a writer, see who leads:
  for i in 1 2 3 4 5; do curl -X POST ${url}/render & done; wait
  curl ${url}/catalogue & curl ${url}/catalogue & curl -X PUT ${url}/catalogue; wait
  curl ${url}/leader
`
}
