export default async function (app) {
  app.post('/:sku', { preHandler: app.locks.guard({ key: (request) => request.params.sku }) }, async (request) => {
    return { fence: request.leases.get(request.params.sku).fence }
  })
}
