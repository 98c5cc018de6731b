export { titleRoutes as default } from '../../../../../index.js'

export const autoConfig = { user: 'trusted' }
