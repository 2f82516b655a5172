package io.stallwatch.collector.commands;

import io.stallwatch.collector.node.LocalProcess;
import io.stallwatch.collector.node.MonitoredProcess;
import io.stallwatch.collector.node.RecordFile;
import io.stallwatch.collector.node.ScanResult;
import io.stallwatch.collector.node.Users;
import io.stallwatch.config.OptionException;
import io.stallwatch.cudagdb.GpuInspector;
import io.stallwatch.evidence.GpuInspection;
import io.stallwatch.format.Json;
import io.stallwatch.record.Snapshot;
import io.stallwatch.text.Text;
import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

@Command(
    description =
        "Print the running GPU kernels of a process, with their active blocks and source lines."
            + " Requires cuda-gdb. The process is paused for several seconds and then resumes.")
final class InspectCommand implements Callable<Integer> {
  /** The time added to --deadline for starting a JVM and detaching the debugger. */
  private static final Duration OWNER_COMMAND_MARGIN = Duration.ofSeconds(30);

  @Parameters(paramLabel = "PID", description = "ID of a monitored process.")
  private int pid;

  @Option(names = "--json", description = "Print JSON.")
  private boolean printsJson;

  @Option(
      names = "--deadline",
      paramLabel = "DURATION",
      converter = OptionConverters.DurationConverter.class,
      description = "Timeout for the inspection. Default: 45s.")
  private Duration timeout = GpuInspector.DEFAULT_TIMEOUT;

  @Mixin private final DirectoryOptions directoryOptions = new DirectoryOptions();

  @Override
  public Integer call() throws IOException, OptionException, InterruptedException {
    LocalProcess process =
        LocalProcess.findByPid(pid).orElseThrow(() -> new IOException("no such process: " + pid));
    ScanResult scan = directoryOptions.createScanner(Duration.ZERO).scanRecords();
    // Only the flight record shows whether it is currently safe to attach a debugger.
    MonitoredProcess monitoredProcess =
        scan.findRecord(process)
            .orElseThrow(
                () -> new IOException(scan.describeMissingRecord(String.valueOf(pid), process)));
    if (!process.isOwnedByCurrentUser()) {
      Main.STDOUT.print(inspectAsOwner(process, scan.baseDirectory()));
      return 0;
    }
    GpuInspection inspection;
    try (RecordFile recordFile = RecordFile.openRecord(monitoredProcess.recordPath())) {
      // The debugger attaches to the recorded pid, which must identify the same process in this
      // PID namespace.
      Snapshot snapshot = recordFile.readSnapshot();
      if (snapshot.summary().identity().pid() != pid) {
        throw new IOException(
            "process "
                + pid
                + " is in another PID namespace; run stallwatch inspect in that namespace");
      }
      inspection = GpuInspector.inspectProcess(snapshot, System.getenv(), timeout);
    }
    if (inspection.failureReason() != null) {
      throw new IOException("process " + pid + " was not inspected: " + inspection.failureReason());
    }
    if (printsJson) {
      Main.STDOUT.print(Json.toJson(inspection));
    } else {
      inspection
          .formatLines()
          .forEach(line -> Main.STDOUT.println(Text.escapeControlCharacters(line)));
    }
    return 0;
  }

  /** Runs this command again as the owner of {@code process}, which requires root. */
  private String inspectAsOwner(LocalProcess process, Path baseDirectory)
      throws IOException, InterruptedException {
    if (!Users.isRoot(Users.getCurrentUser())) {
      throw new IOException("process " + pid + " belongs to user " + process.owner().getName());
    }
    return OwnerCommand.runAsOwner(
        process,
        List.of(
            "inspect",
            "--json=" + printsJson,
            "--deadline=" + timeout.toMillis() + "ms",
            "--dir=" + baseDirectory.toAbsolutePath(),
            String.valueOf(pid)),
        timeout.plus(OWNER_COMMAND_MARGIN));
  }
}
