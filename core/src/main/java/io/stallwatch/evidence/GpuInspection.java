package io.stallwatch.evidence;

import io.stallwatch.record.JsonName;
import io.stallwatch.text.Text;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The kernels of a process that were resident on the GPU at the time of inspection.
 *
 * @param failureReason the reason why inspection failed, in which case {@code kernels} is empty;
 *     null on success
 */
public record GpuInspection(
    @JsonName("kernels") List<Kernel> kernels,
    @JsonName("failure") @Nullable String failureReason) {
  /**
   * A kernel that is resident on the GPU.
   *
   * @param blockRanges the first few running blocks, each as "(x,y,z)" or a range of such indexes
   * @param stack the stack of one thread of the first block, innermost frame first; includes source
   *     locations if the kernel was compiled with line information
   */
  public record Kernel(
      @JsonName("name") String name,
      @JsonName("gpu") int gpuIndex,
      @JsonName("grid") String gridDimensions,
      @JsonName("block") String blockDimensions,
      @JsonName("blocks_running") long runningBlockCount,
      @JsonName("blocks") List<String> blockRanges,
      @JsonName("stack") List<String> stack) {}

  public static GpuInspection createFailure(String reason) {
    return new GpuInspection(List.of(), reason);
  }

  /**
   * Returns the human-readable result. The lines contain user-controlled names, which the caller
   * must escape.
   */
  public List<String> formatLines() {
    if (failureReason != null) {
      return List.of("not inspected: " + failureReason);
    }
    List<String> lines = new ArrayList<>();
    for (Kernel kernel : kernels) {
      lines.add(
          "on GPU "
              + kernel.gpuIndex()
              + ": "
              + kernel.name()
              + "<<<"
              + kernel.gridDimensions()
              + ","
              + kernel.blockDimensions()
              + ">>>, "
              + Text.formatCount(kernel.runningBlockCount(), "block", "blocks")
              + " still running: "
              + String.join(", ", kernel.blockRanges()));
      kernel.stack().forEach(frame -> lines.add("    at " + frame));
    }
    return kernels.isEmpty() ? List.of("no kernel of this process is on the GPU") : lines;
  }
}
