package io.stallwatch.stacks;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.google.gson.JsonParseException;
import com.google.gson.JsonPrimitive;
import io.stallwatch.capture.ToolOutput;
import io.stallwatch.evidence.Frame;
import io.stallwatch.procfs.MemoryMap;
import io.stallwatch.procfs.ProcDirectory;
import java.io.IOException;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** The fixture is the output of py-spy dump --json for CPython 3.11 with two threads. */
class PySpyReaderTest {
  private static final int PID = 7757;

  private final ProcDirectory procDirectory =
      new ProcDirectory(ToolOutput.DIRECTORY.resolve("proc").toFile());
  private final MemoryMap memoryMap = new MemoryMap(procDirectory);
  private final ThreadSample mainThread = new ThreadSample(procDirectory, PID);
  private final ThreadSample loaderThread = new ThreadSample(procDirectory, 7811);
  private String output;

  @BeforeEach
  void readOutput() throws IOException {
    output = ToolOutput.readFixture("py-spy.json");
  }

  @Test
  void assignsStacksByThreadId() {
    applyDump(output);

    assertThat(mainThread.pythonFrames)
        .extracting(Frame::formatFrame)
        .containsExactly("train (train.py:6)", "<module> (train.py:7)");
    assertThat(loaderThread.name).isEqualTo("loader");
    assertThat(loaderThread.pythonFrames).hasSize(6);
    assertThat(loaderThread.pythonFrames.get(2).file()).isEqualTo("/scratch/job-4711/train.py");
  }

  @Test
  void identifiesTheGilOwner() {
    applyDump(output.replaceFirst("\"owns_gil\": false", "\"owns_gil\": true"));

    assertThat(loaderThread.holdsGil).isTrue();
    assertThat(mainThread.holdsGil).isFalse();
  }

  @Test
  void matchesMainThreadByNameWithoutOsThreadIds() {
    applyDump(output.replaceAll("\"os_thread_id\": \\d+", "\"os_thread_id\": null"));

    assertThat(mainThread.pythonFrames).hasSize(2);
    assertThat(loaderThread.pythonFrames).isEmpty();
  }

  @Test
  void preservesArbitraryThreadNames() {
    for (String name : ToolOutput.generateNames()) {
      applyDump(output.replace("\"loader\"", new JsonPrimitive(name).toString()));
      assertThat(loaderThread.name).isEqualTo(name);
    }
  }

  /** The caller reports the exception as missing evidence. */
  @Test
  void rejectsTruncatedOutputWithoutAssigningStacks() {
    String truncated = output.substring(0, output.indexOf("MainThread"));

    assertThatThrownBy(() -> applyDump(truncated)).isInstanceOf(JsonParseException.class);
    assertThat(loaderThread.pythonFrames).isEmpty();
  }

  private void applyDump(String json) {
    PySpyReader.applyDump(json, PID, List.of(mainThread, loaderThread), memoryMap);
  }
}
