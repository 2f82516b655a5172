package io.stallwatch.stacks;

import static org.assertj.core.api.Assertions.assertThat;

import io.stallwatch.capture.ToolOutput;
import io.stallwatch.stacks.EuStackUnwinder.FrameLine;
import java.io.IOException;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/**
 * The fixture is the output of eu-stack -asi, with threads numbered from 1 as in the generated core
 * files.
 */
class EuStackUnwinderTest {
  private String output;

  @BeforeEach
  void readOutput() throws IOException {
    output = ToolOutput.readFixture("eu-stack.txt");
  }

  @Test
  void parsesOneStackPerThread() {
    assertThat(EuStackUnwinder.parseOutput(output, 3))
        .extracting(List::size)
        .containsExactly(6, 7, 0);
  }

  @Test
  void parsesAddressFunctionAndSource() {
    assertThat(EuStackUnwinder.parseOutput(output, 2).get(0))
        .startsWith(
            new FrameLine(0x7f7b9db81f16L, true, "", ""),
            new FrameLine(0x7f7b9db86ce3L, false, "", ""),
            new FrameLine(0x558fe6b801c0L, false, "main", "/scratch/job-4711/solver.c:6:117"));
  }

  @Test
  void preservesInlinedFramesAtSameAddress() {
    assertThat(EuStackUnwinder.parseOutput(output, 2).get(1))
        .filteredOn(line -> line.address() == 0x558fe6b80177L)
        .extracting(FrameLine::functionName)
        .containsExactly("wait_for_input", "load_batch");
  }

  @Test
  void preservesCompleteStacksOfTruncatedOutput() {
    List<FrameLine> firstStack = EuStackUnwinder.parseOutput(output, 2).get(0);

    for (int length = output.indexOf("TID 2"); length < output.length(); length++) {
      assertThat(EuStackUnwinder.parseOutput(output.substring(0, length), 2).get(0))
          .isEqualTo(firstStack);
    }
  }

  @Test
  void returnsOneStackPerThreadForCorruptOutput() {
    for (String mutation : ToolOutput.generateMutations(output)) {
      assertThat(EuStackUnwinder.parseOutput(mutation, 2)).hasSize(2);
    }
  }
}
