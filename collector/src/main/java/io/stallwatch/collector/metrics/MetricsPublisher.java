package io.stallwatch.collector.metrics;

import io.stallwatch.text.Text;
import java.io.IOException;
import java.net.URI;
import java.nio.file.Path;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Publishes metrics to node_exporter's text file and to a Pushgateway group. A failed operation is
 * logged once and retried at each update.
 */
public final class MetricsPublisher {
  private interface OutputOperation {
    void run() throws IOException;
  }

  private final Metrics metrics;
  private final @Nullable Path textfile;
  private final @Nullable URI gatewayUri;
  private final Map<String, String> groupingKey;
  private final Set<String> failingOutputs = new HashSet<>();
  private boolean groupMayExist = true; // a killed collector may not have deleted its group
  private boolean isUnpublished;

  public MetricsPublisher(
      Metrics metrics,
      @Nullable Path textfile,
      @Nullable URI gatewayUri,
      Map<String, String> groupingKey) {
    this.metrics = metrics;
    this.textfile = textfile;
    this.gatewayUri = gatewayUri;
    this.groupingKey = groupingKey;
  }

  public synchronized void publishMetrics() {
    if (isUnpublished || (textfile == null && gatewayUri == null)) {
      return;
    }
    boolean hasNoProcesses = metrics.refreshScan().processes().isEmpty();
    if (textfile != null) {
      tryOperation("textfile", () -> TextfileWriter.writeFile(textfile, metrics.formatScrape()));
    }
    if (gatewayUri != null && !hasNoProcesses) {
      groupMayExist = true;
      tryOperation("push", () -> metrics.pushToGateway(gatewayUri, groupingKey));
    } else {
      deleteGroup();
    }
  }

  /**
   * Deletes the text file and the Pushgateway group. Neither expires, so stale values would appear
   * to be current.
   */
  public synchronized void unpublishMetrics() {
    isUnpublished = true;
    if (textfile != null) {
      tryOperation("textfile", () -> TextfileWriter.deleteFile(textfile));
    }
    deleteGroup();
  }

  private void deleteGroup() {
    if (gatewayUri != null && groupMayExist) {
      groupMayExist =
          !tryOperation("push", () -> metrics.deleteFromGateway(gatewayUri, groupingKey));
    }
  }

  private boolean tryOperation(String outputName, OutputOperation operation) {
    try {
      operation.run();
      failingOutputs.remove(outputName);
      return true;
    } catch (IOException e) {
      metrics.incrementFailureCount(outputName, 1);
      if (failingOutputs.add(outputName)) {
        System.err.println(
            "stallwatch: --"
                + outputName
                + " failed and will be retried: "
                + Text.escapeControlCharacters(Text.truncateText(e.toString(), 300)));
      }
      return false;
    }
  }
}
