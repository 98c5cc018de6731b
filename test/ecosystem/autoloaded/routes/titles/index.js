export { titleRoutes as default } from '../../../../../index.js'
