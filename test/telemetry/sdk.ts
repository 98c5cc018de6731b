import { metrics, trace } from '@opentelemetry/api'
import { AggregationTemporality, MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics'
import {
  InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor, type SpanProcessor
} from '@opentelemetry/sdk-trace-node'

class Reader extends MetricReader {
  protected async onForceFlush (): Promise<void> {}
  protected async onShutdown (): Promise<void> {}
}

/** Starts the real SDK for this process. `hooks` are called as an app's own span processor would be. */
export function startSdk (hooks: Partial<SpanProcessor> = {}) {
  const reader = new Reader({ aggregationTemporalitySelector: () => AggregationTemporality.DELTA })
  const exporter = new InMemorySpanExporter()
  metrics.setGlobalMeterProvider(new MeterProvider({ readers: [reader] }))
  const own = { onStart () {}, onEnd () {}, async forceFlush () {}, async shutdown () {}, ...hooks }
  new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter), own] }).register()

  return {
    exporter,

    /**
     * What was recorded since the last call, by metric and the values of all its attributes: counts, and histograms'
     * sums.
     */
    async collect () {
      const counts: Record<string, number> = {}
      const sums: Record<string, number> = {}
      const { resourceMetrics } = await reader.collect()
      for (const { descriptor, dataPoints } of resourceMetrics.scopeMetrics.flatMap((scope) => scope.metrics)) {
        for (const { attributes, value } of dataPoints) {
          const name = [descriptor.name.replace('coordination.', ''), ...Object.values(attributes)].join(' ')
          if (value !== 0) counts[name] = typeof value === 'number' ? value : value.count
          if (typeof value !== 'number') sums[name] = value.sum ?? 0
        }
      }
      return { counts, sums }
    },

    /** Calls `fn` inside a span of its own, and gives the spans that ended as its children. */
    childrenOf (fn: () => Promise<unknown>) {
      return trace.getTracer('test').startActiveSpan('caller', async (span) => {
        await fn()
        span.end()
        return exporter.getFinishedSpans()
          .filter(({ parentSpanContext }) => parentSpanContext?.spanId === span.spanContext().spanId)
          .map(({ name, attributes }) => [name, attributes['error.type']].join(' ').trim())
      })
    }
  }
}
