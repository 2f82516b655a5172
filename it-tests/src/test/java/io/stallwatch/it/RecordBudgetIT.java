package io.stallwatch.it;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.stallwatch.record.Field;
import io.stallwatch.record.Layout;
import io.stallwatch.record.Layout.DirectoryFields;
import io.stallwatch.record.Layout.HeaderFields;
import io.stallwatch.record.Layout.OpFields;
import io.stallwatch.record.Layout.Section;
import io.stallwatch.record.Layout.SectionEntryFields;
import io.stallwatch.record.Layout.StreamFields;
import io.stallwatch.record.Struct;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.function.IntToLongFunction;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** Reading one record uses a bounded amount of heap, regardless of the record's content. */
@Simulated
class RecordBudgetIT extends ForkingTest {
  private Path recordPath;
  private ByteBuffer bytes;

  @BeforeEach
  void readRecordOfKilledJob() throws IOException {
    ProcessRun job =
        createLaunch()
            .startMonitored(
                "timeout=1s", TestEnvironment.getStagedPath("native/spin"), STALL_KERNEL_MILLIS)
            .awaitStderr("next: ")
            .sendSignal("KILL")
            .assertExitCode(137);
    recordPath = job.listFiles(".rec").get(0);
    bytes = ByteBuffer.wrap(Files.readAllBytes(recordPath));
  }

  /** Returns the position of {@code section}, from the record's directory. */
  private Field getSectionField(Section section) {
    Struct listing =
        new Struct(bytes).getStruct(DirectoryFields.SECTION_ENTRIES, section.getCode());
    return new Field(
        listing.getInt(SectionEntryFields.OFFSET), 0, listing.getInt(SectionEntryFields.STRIDE));
  }

  private Struct getEntry(Section section, int index) {
    return new Struct(bytes).getStruct(getSectionField(section), index);
  }

  /**
   * Fills every stream with pending launches. {@code namePosition} maps each launch number to an
   * offset in the name table.
   */
  private void fillStreams(IntToLongFunction namePosition) {
    long launchCall = 0;
    while (!getEntry(Section.CALLS, (int) launchCall)
        .getString(Layout.CallFields.NAME)
        .equals("cuLaunchKernel")) {
      launchCall++;
    }
    Struct header = getEntry(Section.HEADER, 0);
    header.putLong(HeaderFields.NAMES_END, Layout.NAME_BYTES);
    for (int index = 0; index < Layout.MAX_STREAMS; index++) {
      header.getStruct(HeaderFields.STREAM_USED, index).putLong(new Field(0, 1, 1), 1);
      Struct stream = getEntry(Section.STREAMS, index);
      stream.putLong(StreamFields.FIRST_SEQUENCE_NUMBER, 0);
      stream.putLong(StreamFields.COMPLETED_UP_TO, 0);
      stream.putLong(StreamFields.TAIL, (long) Layout.OP_RING_SIZE << Layout.REPEAT_BITS | 1);
      for (int number = 1; number <= Layout.OP_RING_SIZE; number++) {
        Struct op = stream.getStruct(StreamFields.OPS, number % Layout.OP_RING_SIZE);
        op.putLong(OpFields.SEQUENCE_NUMBER, (long) number << Layout.REPEAT_BITS | 1);
        op.putLong(OpFields.CALL, launchCall);
        op.putLong(OpFields.BEGIN_TIMESTAMP, Long.MAX_VALUE);
        op.putLong(OpFields.END_TIMESTAMP, Long.MAX_VALUE);
        op.putLong(OpFields.GRID, number);
        op.putLong(
            OpFields.OPERAND, namePosition.applyAsLong(index * Layout.OP_RING_SIZE + number));
      }
    }
  }

  private void putName(int position, String name) {
    bytes.put(getSectionField(Section.NAMES).offset() + position, (name + "\0").getBytes(UTF_8));
  }

  private String getStatusWithSmallHeap() throws IOException {
    Files.write(recordPath, bytes.array());
    return createLaunch()
        .startCommand(
            Jdk.JDK_17.getJavaPath(),
            "-Xmx48m",
            "-XX:+UseSerialGC",
            "-XX:+ExitOnOutOfMemoryError",
            "-jar",
            TestEnvironment.INSTALL_DIRECTORY.resolve("lib/stallwatch.jar"),
            "status",
            "--dir=" + recordPath.getParent().getParent())
        .assertExitCode(0)
        .getStdout();
  }

  @Test
  void rejectsOverlappingNames() throws IOException {
    putName(0, "k".repeat(Layout.NAME_BYTES - 1));
    fillStreams(number -> number);

    assertThat(getStatusWithSmallHeap()).contains("1 file was skipped as corrupt");
  }

  @Test
  void readsFullStreamsThatShareOneLongName() throws IOException {
    putName(1, "_Z4000" + "k".repeat(4000));
    fillStreams(number -> 1);

    assertThat(getStatusWithSmallHeap()).doesNotContain("corrupt", "unreadable");
  }
}
