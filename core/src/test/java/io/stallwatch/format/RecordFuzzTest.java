package io.stallwatch.format;

import static org.assertj.core.api.Assertions.assertThat;

import io.stallwatch.evidence.Evidence;
import io.stallwatch.record.ProcessSummary.Incident;
import io.stallwatch.record.RecordException;
import io.stallwatch.record.RecordSource;
import io.stallwatch.record.Snapshot;
import io.stallwatch.record.SnapshotReader;
import io.stallwatch.record.StoredFixtures;
import io.stallwatch.report.Report;
import io.stallwatch.report.ReportFactory;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.List;
import java.util.SplittableRandom;
import java.util.stream.IntStream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Checks that a corrupt record yields either a RecordException or a valid report. -Dfuzz.cases sets
 * the number of cases.
 */
class RecordFuzzTest {
  private static final long[] BOUNDARY_VALUES = {
    0,
    1,
    -1,
    2,
    63,
    64,
    255,
    256,
    1023,
    1024,
    0xffff,
    1 << 24,
    Integer.MAX_VALUE,
    Integer.MIN_VALUE,
    Long.MAX_VALUE,
    Long.MIN_VALUE
  };

  @ParameterizedTest
  @ValueSource(ints = {1, 2})
  void rejectsOrReportsEveryMutatedRecord(int version) throws IOException {
    byte[] original = StoredFixtures.readBytes(version, "stall.rec");
    // Most of a record consists of unreferenced zero bytes, so mutations are applied near non-zero
    // bytes.
    int[] usedOffsets =
        IntStream.range(0, original.length - 128)
            .filter(offset -> original[offset] != 0)
            .filter(
                offset ->
                    original[offset] < 'A'
                        || offset % 16 == 0) // undersamples the text of the tables
            .toArray();
    ByteBuffer recordBuffer = ByteBuffer.wrap(original.clone()).order(ByteOrder.LITTLE_ENDIAN);
    SplittableRandom random = new SplittableRandom(1);
    int caseCount = Integer.getInteger("fuzz.cases", 5000);
    int rejectedCount = 0;
    for (int i = 0; i < caseCount; i++) {
      int[] mutationOffsets =
          random
              .ints(random.nextInt(1, 24), 0, usedOffsets.length)
              .map(index -> usedOffsets[index] + random.nextInt(64))
              .toArray();
      for (int offset : mutationOffsets) {
        long value =
            random.nextBoolean()
                ? BOUNDARY_VALUES[random.nextInt(BOUNDARY_VALUES.length)]
                : random.nextLong();
        switch (random.nextInt(4)) {
          case 0 -> recordBuffer.put(offset, (byte) value);
          case 1 -> recordBuffer.putShort(offset & ~1, (short) value);
          case 2 -> recordBuffer.putInt(offset & ~3, (int) value);
          default -> recordBuffer.putLong(offset & ~7, value);
        }
      }
      try {
        Snapshot snapshot =
            SnapshotReader.readSnapshot(
                RecordSource.createFrom(
                    random.nextInt(50) == 0
                        ? recordBuffer.slice(0, random.nextInt(original.length))
                        : recordBuffer));
        List<Incident> incidents = snapshot.summary().incidents();
        Report report =
            ReportFactory.createReport(
                snapshot,
                Evidence.EMPTY,
                incidents.isEmpty() ? null : incidents.get(random.nextInt(incidents.size())),
                random.nextBoolean());
        assertThat(
                ReportFormatter.formatFull(report)
                    .chars()
                    .allMatch(c -> c == '\n' || !Character.isISOControl(c)))
            .as("case %d contains no control characters", i)
            .isTrue();
        assertThat(Json.toJson(report)).startsWith("{");
      } catch (RecordException e) {
        rejectedCount++;
      }
      for (int offset : mutationOffsets) {
        recordBuffer.put(offset & ~7, original, offset & ~7, 8);
      }
    }
    assertThat(rejectedCount)
        .as("some mutated records are rejected, and most are accepted")
        .isBetween(1, caseCount * 3 / 4);
  }
}
