export { default } from '../../../../index.js'

export const autoConfig = { redis: false, titleQueue: { titles: ['A'] } }
