// This stands in for the client of an LLM provider.

/** The provider's 429. */
export class ProviderBusy extends Error {
  /** The seconds in its `Retry-After`. */
  readonly retryAfter = 2
}

export async function complete (prompt: string, maxTokens: number): Promise<{ text: string, tokens: number }> {
  if (prompt === 'busy') throw new ProviderBusy()
  return { text: `You said: ${prompt}`, tokens: Math.min(10 + prompt.length, maxTokens) }
}
