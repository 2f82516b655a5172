package io.stallwatch.cudagdb;

import io.stallwatch.evidence.GpuInspection;
import io.stallwatch.evidence.GpuInspection.Kernel;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;

/** Builds the cuda-gdb commands for an inspection, and parses their output. */
final class CudaGdbOutputParser {
  /** Further kernels are listed without blocks and stack. */
  private static final int MAX_DETAILED_KERNEL_COUNT = 8;

  private static final int MAX_RANGE_COUNT = 4;
  private static final String SECTION_DELIMITER = "@stallwatch ";
  private static final String DIMENSIONS_REGEX = "(\\(\\d+,\\d+,\\d+\\))";

  /**
   * Matches a row of "info cuda kernels": id, parent, device, grid id, status, SM mask, grid and
   * block dimensions, invocation.
   */
  private static final Pattern KERNEL_PATTERN =
      Pattern.compile(
          "(?m)^[ *]+(\\d{1,9}) +\\S+ +(\\d{1,9}) +\\S+ +\\w+ +0x\\w+ +"
              + DIMENSIONS_REGEX
              + " +"
              + DIMENSIONS_REGEX
              + " +(.*)$");

  /** A row of "info cuda blocks": first, last, count, state. */
  private static final Pattern BLOCKS_PATTERN =
      Pattern.compile(
          "(?m)^[ *]+" + DIMENSIONS_REGEX + " +" + DIMENSIONS_REGEX + " +(\\d{1,18}) +running");

  private static final Pattern FRAME_PATTERN =
      Pattern.compile("(?m)^#\\d+ +(?:0x\\w+ in )?(.*?)(?: at (\\S+:\\d+).*)?$");
  private static final Pattern PROGRESS_PATTERN = Pattern.compile("\\[.*|Using host .*|0x.*|\\s*");

  private CudaGdbOutputParser() {}

  static List<String> buildCommands() {
    List<String> commands =
        new ArrayList<>(List.of("echo " + SECTION_DELIMITER + "kernels\\n", "info cuda kernels"));
    for (int kernelId = 0; kernelId < MAX_DETAILED_KERNEL_COUNT; kernelId++) {
      commands.addAll(
          List.of(
              "echo " + SECTION_DELIMITER + kernelId + "\\n",
              "cuda kernel " + kernelId,
              "info cuda blocks kernel " + kernelId,
              "bt 6"));
    }
    commands.add("echo " + SECTION_DELIMITER + "end\\n");
    return commands;
  }

  static GpuInspection parseOutput(String output) {
    String listing = extractSection(output, "kernels");
    List<Kernel> kernels =
        KERNEL_PATTERN
            .matcher(listing)
            .results()
            .map(row -> parseKernel(row, extractSection(output, row.group(1))))
            .toList();
    if (!kernels.isEmpty()) {
      return new GpuInspection(kernels, null);
    }
    // cuda-gdb also prints "No CUDA kernels" if attaching failed, but then prints no detach
    // message.
    boolean attached = output.contains(" detached]");
    return attached && listing.contains("No CUDA kernels")
        ? new GpuInspection(List.of(), null)
        : GpuInspection.createFailure("cuda-gdb reported: " + findErrorMessage(output));
  }

  private static String findErrorMessage(String output) {
    return output
        .lines()
        .filter(
            line ->
                !line.startsWith(SECTION_DELIMITER) && !PROGRESS_PATTERN.matcher(line).matches())
        .findFirst()
        .orElse("nothing")
        .strip();
  }

  private static String extractSection(String output, String sectionName) {
    int startIndex = output.indexOf(SECTION_DELIMITER + sectionName + "\n");
    int endIndex = startIndex < 0 ? -1 : output.indexOf(SECTION_DELIMITER, startIndex + 1);
    return endIndex < 0 ? "" : output.substring(startIndex, endIndex);
  }

  private static Kernel parseKernel(MatchResult row, String details) {
    List<MatchResult> ranges = BLOCKS_PATTERN.matcher(details).results().toList();
    List<String> blocks = new ArrayList<>();
    for (MatchResult range : ranges.subList(0, Math.min(MAX_RANGE_COUNT, ranges.size()))) {
      blocks.add(
          range.group(1).equals(range.group(2))
              ? range.group(1)
              : range.group(1) + " to " + range.group(2));
    }
    if (ranges.size() > MAX_RANGE_COUNT) {
      blocks.add("...");
    }
    return new Kernel(
        extractFunctionName(row.group(5)),
        Integer.parseInt(row.group(2)),
        row.group(3),
        row.group(4),
        ranges.stream().mapToLong(range -> Long.parseLong(range.group(3))).sum(),
        blocks,
        FRAME_PATTERN
            .matcher(details)
            .results()
            .map(
                frame ->
                    extractFunctionName(frame.group(1))
                        + (frame.group(2) == null ? "" : " (" + frame.group(2) + ")"))
            .toList());
  }

  /**
   * Removes the launch dimensions and the argument values, which are application data, from {@code
   * invocation}.
   */
  private static String extractFunctionName(String invocation) {
    String name = invocation.strip().replaceFirst("<<<.*", "");
    int depth = 0;
    for (int i = name.length() - 1; i > 0 && name.endsWith(")"); i--) {
      depth += name.charAt(i) == ')' ? 1 : name.charAt(i) == '(' ? -1 : 0;
      if (depth == 0) {
        return name.substring(0, i).strip();
      }
    }
    return name;
  }
}
