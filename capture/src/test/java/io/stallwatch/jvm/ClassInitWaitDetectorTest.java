package io.stallwatch.jvm;

import static org.assertj.core.api.Assertions.assertThat;

import io.stallwatch.capture.ToolOutput;
import java.io.IOException;
import java.util.Map;
import org.junit.jupiter.api.Test;

/** In the fixture, a JDK 17 thread dump, threads 9 and 10 wait for a class initializer. */
class ClassInitWaitDetectorTest {
  /** The name of thread 10 contains text that resembles thread id 7. */
  @Test
  void findsThreadsWaitingForClassInitialization() throws IOException {
    assertThat(ClassInitWaitDetector.parseWaiters(ToolOutput.readFixture("thread-print.txt")))
        .isEqualTo(Map.of(9L, "Init$Table", 10L, "Init$Table"));
  }

  @Test
  void ignoresOrdinaryMonitorWaits() throws IOException {
    String dump =
        ToolOutput.readFixture("thread-print.txt").replaceAll(".*Class initialization.*\n", "");

    assertThat(dump).contains("- waiting on <");
    assertThat(ClassInitWaitDetector.parseWaiters(dump)).isEmpty();
  }

  /** HotSpot prints thread names unescaped, so the first line of this name resembles a heading. */
  @Test
  void ignoresOverflowingIdInThreadName() throws IOException {
    String dump =
        ToolOutput.readFixture("thread-print.txt")
            .replace("reader", "a\" #99999999999999999999 b\n\"c");

    assertThat(ClassInitWaitDetector.parseWaiters(dump)).containsOnlyKeys(9L, 10L);
  }

  @Test
  void findsNoExtraWaitersInCorruptDump() throws IOException {
    for (String mutation :
        ToolOutput.generateMutations(ToolOutput.readFixture("thread-print.txt"))) {
      assertThat(ClassInitWaitDetector.parseWaiters(mutation)).hasSizeLessThanOrEqualTo(2);
    }
  }
}
