/** The changes that an operator can make. */
export const CHANGES = [
  'locks:revoke', 'dedupe:resolve', 'dedupe:forget', 'quotas:reset', 'quotas:block', 'titles:kick', 'titles:pause',
  'titles:configure'
] as const
