package io.stallwatch.collector.commands;

import io.stallwatch.collector.metrics.Metrics;
import io.stallwatch.collector.metrics.MetricsPublisher;
import io.stallwatch.collector.metrics.MetricsServer;
import io.stallwatch.collector.node.MonitoredProcess;
import io.stallwatch.collector.node.RecordScanner;
import io.stallwatch.collector.node.ScanResult;
import io.stallwatch.config.OptionException;
import io.stallwatch.job.Job;
import io.stallwatch.procfs.LinuxProcess;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.URI;
import java.nio.file.AccessDeniedException;
import java.nio.file.AccessMode;
import java.nio.file.FileSystemException;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

@Command(
    description = "Export the metrics of this node's GPU jobs, and serve a status page.",
    sortOptions = false)
final class ServeCommand implements Callable<Integer> {
  private static final int DEFAULT_PORT = 9877;
  private static final long FINAL_SCRAPE_WAIT_MILLIS = 30_000;

  @Option(
      names = "--listen",
      paramLabel = "HOST:PORT",
      converter = OptionConverters.AddressConverter.class,
      description =
          "Address to listen on. Default: 127.0.0.1:"
              + DEFAULT_PORT
              + ", unless --textfile or --push is given.")
  private @Nullable InetSocketAddress listenAddress;

  @Option(
      names = "--textfile",
      paramLabel = "FILE",
      description = "Write the metrics to this file, for node_exporter.")
  private @Nullable Path textfile;

  @Option(
      names = "--push",
      paramLabel = "URL",
      converter = OptionConverters.UrlConverter.class,
      description = "Push the metrics to this Pushgateway.")
  private @Nullable URI pushgatewayUri;

  @Option(
      names = "--interval",
      paramLabel = "DURATION",
      converter = OptionConverters.DurationConverter.class,
      description = "Interval between writes and pushes. Default: 5s.")
  private Duration publishInterval = Duration.ofSeconds(5);

  @Option(
      names = "--keep",
      paramLabel = "DURATION",
      converter = OptionConverters.DurationConverter.class,
      description = "Retention time for the series of a terminated process. Default: 15m.")
  private Duration deadProcessRetention = Duration.ofMinutes(15);

  @Option(
      names = "--node",
      paramLabel = "NAME",
      description = "Node name for the status page and for pushed metrics. Default: the host name.")
  private @Nullable String nodeName;

  /**
   * Set by {@code stallwatch run}: only processes with this run id are exported. The id starts with
   * the command's pid.
   */
  @Option(names = "--run", paramLabel = "ID", hidden = true)
  private String runId = "";

  @Mixin private final DirectoryOptions directoryOptions = new DirectoryOptions();

  @Override
  public Integer call() throws IOException, InterruptedException, OptionException {
    if (textfile != null) {
      requireWritable(textfile.toAbsolutePath().resolveSibling(".").normalize());
    }
    RecordScanner scanner =
        directoryOptions.createScanner(
            runId.isEmpty() ? deadProcessRetention : DirectoryOptions.RECORD_RETENTION);
    Supplier<ScanResult> scanSupplier =
        runId.isEmpty() ? scanner::scanRecords : () -> filterByRunId(scanner.scanRecords());
    String hostname = nodeName == null ? CommandSupport.readHostName() : nodeName;
    Metrics metrics = new Metrics(scanSupplier, CommandSupport.VERSION);
    MetricsPublisher publisher =
        new MetricsPublisher(
            metrics,
            textfile,
            pushgatewayUri,
            runId.isEmpty()
                ? Map.of("instance", hostname)
                : Map.of("instance", hostname, "run", runId));
    if (listenAddress == null && textfile == null && pushgatewayUri == null) {
      listenAddress = new OptionConverters.AddressConverter().convert(":" + DEFAULT_PORT);
    }
    System.err.println(
        "stallwatch: exporting "
            + (listenAddress == null
                ? "metrics"
                : "on " + startHttpServer(listenAddress, metrics, hostname)));
    if (!runId.isEmpty()) {
      publishUntilRunExits(scanSupplier, publisher);
      return 0;
    }
    scanner.scanRecords().formatSkipWarnings().forEach(CommandSupport::printError);
    Runtime.getRuntime().addShutdownHook(new Thread(publisher::unpublishMetrics));
    while (true) {
      publisher.publishMetrics();
      Thread.sleep(publishInterval.toMillis());
    }
  }

  private static void requireWritable(Path directory) throws IOException {
    try {
      directory.getFileSystem().provider().checkAccess(directory, AccessMode.WRITE);
    } catch (FileSystemException e) {
      String reason =
          e instanceof NoSuchFileException
              ? "no such directory"
              : e instanceof AccessDeniedException
                  ? "permission denied"
                  : e.getReason() + "; under systemd, add it to the unit's ReadWritePaths";
      throw new IOException("--textfile: cannot write to " + directory + ": " + reason, e);
    }
  }

  private static String startHttpServer(InetSocketAddress address, Metrics metrics, String hostname)
      throws IOException {
    String urlHost =
        address.getHostString().contains(":")
            ? "[" + address.getHostString() + "]"
            : address.getHostString();
    try {
      return "http://"
          + urlHost
          + ":"
          + MetricsServer.startServer(address, metrics, hostname).getPort()
          + "/";
    } catch (IOException e) {
      throw new IOException(
          "cannot listen on " + urlHost + ":" + address.getPort() + ": " + e.getMessage(), e);
    }
  }

  private ScanResult filterByRunId(ScanResult scan) {
    return scan.withContents(
        scan.processes().stream()
            .filter(
                p -> runId.equals(p.summary().identity().variables().get(Job.METRICS_ID_VARIABLE)))
            .toList(),
        Map.of());
  }

  /**
   * Publishes each state change immediately, because a scheduler kills the remaining processes of a
   * job as soon as the job exits.
   */
  private void publishUntilRunExits(Supplier<ScanResult> scanSupplier, MetricsPublisher publisher)
      throws InterruptedException {
    LinuxProcess commandProcess = new LinuxProcess(Path.of("/proc", runId.split("-", 2)[0]));
    List<String> publishedStates = List.of();
    long lastPublishNanos = System.nanoTime();
    for (boolean isRunning = true; isRunning; ) {
      Thread.sleep(100);
      isRunning = !commandProcess.readStatusField("State").matches("|Z.*");
      List<MonitoredProcess> processes = scanSupplier.get().processes();
      isRunning |= processes.stream().anyMatch(MonitoredProcess::isAlive);
      List<String> states = processes.stream().map(MonitoredProcess::state).toList();
      if (!isRunning
          || !states.equals(publishedStates)
          || System.nanoTime() - lastPublishNanos > publishInterval.toNanos()) {
        publisher.publishMetrics();
        publishedStates = states;
        lastPublishNanos = System.nanoTime();
      }
    }
    Thread.sleep(listenAddress == null ? 0 : FINAL_SCRAPE_WAIT_MILLIS);
    scanSupplier.get().processes().stream()
        .filter(p -> p.summary().exitCode() != null && p.summary().incidents().isEmpty())
        .forEach(p -> p.recordPath().toFile().delete());
  }
}
