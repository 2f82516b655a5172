package io.stallwatch.record;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.stallwatch.analysis.stream.PendingLaunch;
import io.stallwatch.evidence.Evidence;
import io.stallwatch.format.Json;
import io.stallwatch.record.Layout.Action;
import io.stallwatch.record.Layout.DirectoryFields;
import io.stallwatch.record.Layout.IncidentFields;
import io.stallwatch.record.Layout.Section;
import io.stallwatch.record.Layout.SectionEntryFields;
import io.stallwatch.record.Layout.ThreadFields;
import io.stallwatch.record.Snapshot.GpuThread;
import io.stallwatch.report.Report;
import io.stallwatch.report.ReportFactory;
import java.io.IOException;
import java.io.StringReader;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/**
 * Checks that a version 2 record is read through its section directory, so that the layouts of
 * earlier and later builds remain readable.
 */
class SectionReaderTest {
  private ByteBuffer recordBuffer = ByteBuffer.wrap(StoredFixtures.readBytes(2, "stall.rec"));

  private Snapshot readSnapshot() throws IOException {
    return SnapshotReader.readSnapshot(RecordSource.createFrom(recordBuffer));
  }

  private Struct getDirectoryEntry(int index) {
    return new Struct(recordBuffer).getStruct(DirectoryFields.SECTION_ENTRIES, index);
  }

  private Struct getDirectoryEntry(Section section) {
    return getDirectoryEntry(section.getCode());
  }

  private Struct getFirstEntry(Section section) {
    Struct directoryEntry = getDirectoryEntry(section);
    return new Struct(
        recordBuffer.slice(
            directoryEntry.getInt(SectionEntryFields.OFFSET),
            directoryEntry.getInt(SectionEntryFields.STRIDE)));
  }

  @Test
  void reproducesStoredReportFromRecord() throws IOException {
    Snapshot snapshot = readSnapshot();
    Report storedReport =
        Json.readReport(
            new StringReader(new String(StoredFixtures.readBytes(2, "stall.json"), UTF_8)));
    Report reportFromRecord =
        ReportFactory.createReport(
            snapshot, Evidence.EMPTY, snapshot.summary().incidents().get(0), false);

    assertThat(reportFromRecord)
        .usingRecursiveComparison()
        .comparingOnlyFields(
            "summary", "threadName", "cause.id", "job", "cuda.gpus", "cuda.callCounts")
        .isEqualTo(storedReport);
    assertThat(reportFromRecord.pendingLaunches())
        .extracting(PendingLaunch::symbol)
        .containsExactly("_ZN6solver5relaxEx", "finish");
    assertThat(reportFromRecord.pendingLaunches().get(0).running()).isTrue();
    assertThat(snapshot.summary().decision().action()).isNotEqualTo(Action.NONE);
    assertThat(snapshot.summary().decision().exitCode()).isEqualTo(81);
    assertThat(snapshot.summary().incidents().get(0).diagnosis().causeId())
        .isEqualTo(storedReport.cause().id());
  }

  @Test
  void skipsUnknownSection() throws IOException {
    Snapshot expectedSnapshot = readSnapshot();
    Struct unknownEntry =
        getDirectoryEntry(
            IntStream.iterate(0, i -> i + 1)
                .filter(i -> getDirectoryEntry(i).getLong(SectionEntryFields.STRIDE) == 0)
                .findFirst()
                .orElseThrow());
    unknownEntry.putLong(SectionEntryFields.SECTION, 9999);
    unknownEntry.putLong(SectionEntryFields.STRIDE, 64);
    unknownEntry.putLong(SectionEntryFields.COUNT, 1);

    assertThat(readSnapshot()).isEqualTo(expectedSnapshot);
  }

  @Test
  void readsRelocatedSectionWithLargerStride() throws IOException {
    Snapshot expectedSnapshot = readSnapshot();
    int originalSize = recordBuffer.limit();
    int offset = getDirectoryEntry(Section.THREADS).getInt(SectionEntryFields.OFFSET);
    int stride = getDirectoryEntry(Section.THREADS).getInt(SectionEntryFields.STRIDE);
    int threadCount = expectedSnapshot.threads().size();
    recordBuffer =
        ByteBuffer.wrap(
            Arrays.copyOf(recordBuffer.array(), originalSize + threadCount * (stride + 64)));
    Arrays.fill(recordBuffer.array(), originalSize, recordBuffer.limit(), (byte) 0x55);
    for (int i = 0; i < threadCount; i++) {
      recordBuffer.put(
          originalSize + i * (stride + 64), recordBuffer.array(), offset + i * stride, stride);
    }
    Arrays.fill(recordBuffer.array(), offset, offset + threadCount * stride, (byte) 0);
    new Struct(recordBuffer).putLong(DirectoryFields.SIZE, recordBuffer.limit());
    getDirectoryEntry(Section.THREADS).putLong(SectionEntryFields.OFFSET, originalSize);
    getDirectoryEntry(Section.THREADS).putLong(SectionEntryFields.STRIDE, stride + 64);
    getDirectoryEntry(Section.THREADS).putLong(SectionEntryFields.COUNT, threadCount);

    assertThat(readSnapshot()).isEqualTo(expectedSnapshot);
  }

  @Test
  void readsAbsentFieldsAndSectionsAsNull() throws IOException {
    getFirstEntry(Section.INCIDENTS).putLong(IncidentFields.SIGNAL, 11);
    getDirectoryEntry(Section.INCIDENTS)
        .putLong(SectionEntryFields.STRIDE, IncidentFields.SIGNAL.offset());
    getDirectoryEntry(Section.INCIDENTS).putLong(SectionEntryFields.COUNT, 1);
    getDirectoryEntry(Section.DIAGNOSES).putLong(SectionEntryFields.SECTION, 9999);

    assertThat(readSnapshot().summary().incidents())
        .singleElement()
        .satisfies(
            incident -> {
              assertThat(incident.message()).startsWith("cuCtxSynchronize has not returned");
              assertThat(incident.signal()).isNull();
              assertThat(incident.diagnosis()).isNull();
            });
  }

  @Test
  void rejectsSectionBeyondEndOfRecord() {
    getDirectoryEntry(Section.THREADS).putLong(SectionEntryFields.COUNT, 1_000_000);

    assertThatThrownBy(this::readSnapshot).hasMessage("it is corrupt");
  }

  @Test
  void omitsCurrentCallOfConcurrentlyModifiedThread() throws IOException {
    assertThat(readSnapshot().threads())
        .filteredOn(thread -> thread.currentCall() != null)
        .hasSize(1);
    int slot =
        readSnapshot().threads().stream()
            .filter(thread -> thread.currentCall() != null)
            .mapToInt(GpuThread::slot)
            .sum();
    Struct directoryEntry = getDirectoryEntry(Section.THREADS);
    Struct thread =
        new Struct(recordBuffer)
            .getStruct(
                new Field(
                    directoryEntry.getInt(SectionEntryFields.OFFSET),
                    0,
                    directoryEntry.getInt(SectionEntryFields.STRIDE)),
                slot);
    RecordSource staticSource = RecordSource.createFrom(recordBuffer);
    RecordSource changingSource =
        (offset, length) -> {
          thread.putLong(ThreadFields.SEQUENCE, thread.getLong(ThreadFields.SEQUENCE) + 2);
          return staticSource.readBytes(offset, length);
        };

    assertThat(SnapshotReader.readSnapshot(changingSource).threads())
        .allMatch(gpuThread -> gpuThread.currentCall() == null);
  }

  @Test
  void rejectsWritesToRecordOfAnotherVersion() {
    assertThatThrownBy(
            () -> new RecordWriter(ByteBuffer.wrap(StoredFixtures.readBytes("stall.rec"))))
        .hasMessageContaining("another release");
  }
}
