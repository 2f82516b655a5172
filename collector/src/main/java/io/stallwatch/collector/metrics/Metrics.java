package io.stallwatch.collector.metrics;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.micrometer.core.instrument.Counter;
import io.micrometer.core.instrument.Gauge;
import io.micrometer.core.instrument.Timer;
import io.micrometer.prometheus.PrometheusConfig;
import io.micrometer.prometheus.PrometheusMeterRegistry;
import io.prometheus.client.Collector;
import io.prometheus.client.Collector.MetricFamilySamples.Sample;
import io.prometheus.client.exporter.PushGateway;
import io.prometheus.client.exporter.common.TextFormat;
import io.stallwatch.collector.metrics.ProcessMetrics.MetricFamily;
import io.stallwatch.collector.node.ScanResult;
import java.io.IOException;
import java.net.URI;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.function.Supplier;

/**
 * The only class that depends on Micrometer and the Prometheus client. The metrics about the
 * collector itself are Micrometer meters. Processes start and exit at any time, so each scrape
 * builds their series from a new scan.
 */
@SuppressWarnings(
    "deprecation") // only Micrometer's simpleclient registry has a matching Pushgateway client
public final class Metrics {
  static final String CONTENT_TYPE = TextFormat.CONTENT_TYPE_004;

  private final PrometheusMeterRegistry registry =
      new PrometheusMeterRegistry(PrometheusConfig.DEFAULT);
  private final Timer scanTimer =
      Timer.builder("stallwatch.collector.scan")
          .description("Time taken to read all records.")
          .register(registry);
  private final Supplier<ScanResult> scanSupplier;
  private volatile ScanResult latestScan =
      new ScanResult(Instant.EPOCH, Path.of(""), List.of(), Map.of());

  public Metrics(Supplier<ScanResult> scanSupplier, String version) {
    this.scanSupplier = scanSupplier;
    createGaugeBuilder("info", "The collector's version.", () -> 1)
        .tag("version", version)
        .register(registry);
    createGaugeBuilder(
            "processes",
            "Number of processes with a flight record.",
            () -> latestScan.processes().size())
        .register(registry);
    createGaugeBuilder(
            "last.scan.timestamp.seconds",
            "Unix time of the last scan of the flight records.",
            () -> latestScan.time().getEpochSecond())
        .register(registry);
    for (String reason : ScanResult.SKIP_REASONS) {
      createGaugeBuilder(
              "skipped.records",
              "Number of files and directories that the last scan skipped, by reason.",
              () -> latestScan.skippedCounts().getOrDefault(reason, 0))
          .tag("reason", reason)
          .register(registry);
    }
    List.of("push", "textfile").forEach(outputName -> incrementFailureCount(outputName, 0));
    new ProcessCollector().register(registry.getPrometheusRegistry());
  }

  private static Gauge.Builder<Supplier<Number>> createGaugeBuilder(
      String name, String helpText, Supplier<Number> value) {
    return Gauge.builder("stallwatch.collector." + name, value).description(helpText);
  }

  void incrementFailureCount(String outputName, int count) {
    Counter.builder("stallwatch.collector.output.failures")
        .description("Number of failed pushes and text file writes.")
        .tag("output", outputName)
        .register(registry)
        .increment(count);
  }

  synchronized ScanResult refreshScan() {
    long startNanos = System.nanoTime();
    latestScan = UserMetricsQuota.applyQuota(scanSupplier.get());
    scanTimer.record(Duration.ofNanos(System.nanoTime() - startNanos));
    return latestScan;
  }

  /** Returns the metrics of the latest scan in the Prometheus text format. */
  byte[] formatScrape() {
    return registry.scrape(CONTENT_TYPE).getBytes(UTF_8);
  }

  /**
   * Replaces the whole Pushgateway group, which also removes the series of processes that no longer
   * exist.
   */
  void pushToGateway(URI gatewayUri, Map<String, String> groupingKey) throws IOException {
    new PushGateway(gatewayUri.toURL())
        .push(registry.getPrometheusRegistry(), "stallwatch", groupingKey);
  }

  void deleteFromGateway(URI gatewayUri, Map<String, String> groupingKey) throws IOException {
    new PushGateway(gatewayUri.toURL()).delete("stallwatch", groupingKey);
  }

  private final class ProcessCollector extends Collector {
    @Override
    public List<MetricFamilySamples> collect() {
      Map<MetricFamily, List<Sample>> samplesByFamily = new EnumMap<>(MetricFamily.class);
      ProcessMetrics.collectSamples(
          latestScan.processes(),
          (family, suffix, labelNames, labelValues, value) ->
              samplesByFamily
                  .computeIfAbsent(family, unused -> new ArrayList<>())
                  .add(new Sample(family.metricName + suffix, labelNames, labelValues, value)));
      List<MetricFamilySamples> families = new ArrayList<>();
      samplesByFamily.forEach(
          (family, familySamples) ->
              families.add(
                  new MetricFamilySamples(
                      family.metricName,
                      Type.valueOf(family.type.toUpperCase(Locale.ROOT)),
                      family.helpText,
                      familySamples)));
      return families;
    }
  }
}
