package io.stallwatch.capture;

import io.stallwatch.analysis.cause.FixtureWriter;
import io.stallwatch.capture.EvidenceCollector.DetailLevel;
import io.stallwatch.evidence.Evidence;
import io.stallwatch.procfs.LinuxProcess;
import io.stallwatch.record.RecordSource;
import io.stallwatch.record.Snapshot;
import io.stallwatch.record.SnapshotReader;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Objects;

/** Captures a live process as a fixture for the core module's host-evidence directory. */
public final class FixtureRecorder {
  private FixtureRecorder() {}

  /** Prints a fixture for the live process whose flight record is at {@code arguments[0]}. */
  public static void main(String[] arguments) throws IOException {
    Snapshot snapshot =
        SnapshotReader.readSnapshot(
            RecordSource.createFrom(ByteBuffer.wrap(Files.readAllBytes(Path.of(arguments[0])))));
    LinuxProcess process =
        Objects.requireNonNull(
            LinuxProcess.fromIdentity(snapshot.summary().identity()),
            "the record's process is not running");
    ThreadDumpTransfer javaDump = ThreadDumpTransfer.readDump(process);
    Evidence evidence =
        EvidenceCollector.collectOutOfProcess(
            snapshot, process, javaDump == null ? null : javaDump::threads, DetailLevel.SAMPLED);
    evidence
        .missingEvidence()
        .forEach(missingPart -> System.err.println("not captured: " + missingPart.text()));
    System.out.print(FixtureWriter.formatFixture(snapshot, evidence));
  }
}
