package io.stallwatch.cudagdb;

import static org.assertj.core.api.Assertions.assertThat;

import io.stallwatch.capture.ToolOutput;
import io.stallwatch.evidence.GpuInspection;
import io.stallwatch.evidence.GpuInspection.Kernel;
import java.io.IOException;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** The fixture is cuda-gdb 13.0's output, edited to have several block ranges. */
class CudaGdbOutputParserTest {
  private static final String NO_KERNELS = "@stallwatch kernels\nNo CUDA kernels.\n@stallwatch 0\n";

  private String output;

  @BeforeEach
  void readOutput() throws IOException {
    output = ToolOutput.readFixture("cuda-gdb.txt");
  }

  @Test
  void parsesKernelBlocksAndStack() {
    assertThat(CudaGdbOutputParser.parseOutput(output).kernels())
        .containsExactly(
            new Kernel(
                "spin",
                0,
                "(9,1,1)",
                "(32,1,1)",
                4,
                List.of("(2,0,0)", "(5,0,0) to (7,0,0)"),
                List.of("spin (kernels.cu:9)")));
  }

  @Test
  void omitsKernelArgumentValues() {
    String withArguments =
        output
            .replace("spin()", "spin(key=0x7f00, f=(int) 42)")
            .replace(">>> ()", ">>> (key=0x7f00)");

    assertThat(CudaGdbOutputParser.parseOutput(withArguments))
        .isEqualTo(CudaGdbOutputParser.parseOutput(output));
  }

  @Test
  void countsBlocksBeyondTheListedRanges() {
    String row = "   (5,0,0)     (7,0,0)     3 running\n";
    Kernel kernel =
        CudaGdbOutputParser.parseOutput(output.replace(row, row.repeat(10))).kernels().get(0);

    assertThat(kernel.runningBlockCount()).isEqualTo(31);
    assertThat(kernel.blockRanges()).hasSize(5).endsWith("...");
  }

  @Test
  void reportsNoKernelsAfterSuccessfulAttach() {
    assertThat(
            CudaGdbOutputParser.parseOutput(NO_KERNELS + "[Inferior 1 (process 3235) detached]\n"))
        .isEqualTo(new GpuInspection(List.of(), null));
  }

  @Test
  void reportsFailureAfterFailedAttach() {
    assertThat(
            CudaGdbOutputParser.parseOutput("ptrace: Operation not permitted.\n" + NO_KERNELS)
                .failureReason())
        .contains("ptrace: Operation not permitted.");
  }

  @Test
  void returnsKernelsOrFailureForCorruptOutput() {
    for (String mutation : ToolOutput.generateMutations(output)) {
      GpuInspection inspection = CudaGdbOutputParser.parseOutput(mutation);
      assertThat(inspection.failureReason() != null)
          .as(mutation)
          .isEqualTo(inspection.kernels().isEmpty());
    }
  }
}
