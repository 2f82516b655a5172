package io.stallwatch.collector.commands;

import io.stallwatch.collector.node.RecordScanner;
import io.stallwatch.collector.node.ScanResult;
import io.stallwatch.collector.page.ProcessStatus;
import io.stallwatch.collector.page.StatusTable;
import io.stallwatch.config.OptionException;
import io.stallwatch.format.Json;
import io.stallwatch.record.JsonName;
import java.io.File;
import java.io.IOException;
import java.io.PrintWriter;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

@Command(
    description =
        "Show this node's monitored processes, including those that terminated in the last 24 hours.")
final class StatusCommand implements Callable<Integer> {
  /** The output of {@code status --json}, as docs/status.schema.json describes it. */
  record StatusDocument(
      @JsonName("version") int version,
      @JsonName("time") String time,
      @JsonName("processes") List<ProcessStatus> processes,
      @JsonName("skipped") Map<String, Integer> skippedCounts) {
    static StatusDocument fromScan(ScanResult scan) {
      return new StatusDocument(
          1,
          scan.time().toString(),
          scan.processes().stream().map(ProcessStatus::fromProcess).toList(),
          scan.skippedCounts());
    }
  }

  @Option(names = "--watch", description = "Refresh every second.")
  private boolean refreshesContinuously;

  @Option(names = "--json", description = "Print JSON.")
  private boolean printsJson;

  @Mixin private final DirectoryOptions directoryOptions = new DirectoryOptions();

  @Override
  public Integer call() throws OptionException, IOException, InterruptedException {
    RecordScanner scanner = directoryOptions.createScanner(DirectoryOptions.RECORD_RETENTION);
    PrintWriter writer = Main.STDOUT;
    while (true) {
      ScanResult scan = scanner.scanRecords();
      String clearScreenSequence =
          refreshesContinuously
                  && !printsJson
                  && new File("/dev/stdout").getCanonicalPath().matches("/dev/(pts/|tty).*")
              ? "\033[H\033[2J"
              : "";
      writer.print(
          printsJson
              ? Json.toJson(StatusDocument.fromScan(scan))
              : clearScreenSequence + StatusTable.formatStatus(scan));
      writer.flush();
      if (!refreshesContinuously || System.out.checkError()) {
        return 0;
      }
      Thread.sleep(1000);
    }
  }
}
