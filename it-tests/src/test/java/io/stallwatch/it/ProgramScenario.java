package io.stallwatch.it;

import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * One of the ordinary programs in src/main/shapes, with methods that run the program and capture
 * its observable outcome.
 */
record ProgramScenario(String fileName, String name) {
  /**
   * The system interpreter. A python3 on the PATH may be a version manager's script, which starts
   * slowly.
   */
  static final String PYTHON_PATH = "/usr/bin/python3";

  private static final Duration LONG_TIMEOUT = Duration.ofMinutes(2);

  /** Matches each "stallwatch:" line and the indented lines that follow it. */
  private static final Pattern STALLWATCH_LINES =
      Pattern.compile("(?m)^stallwatch: .*\n(  .*\n)*+");

  private static final Pattern SIGNAL_MASK_LINE =
      Pattern.compile("(SigCgt|SigIgn):\\s*(\\p{XDigit}{16})");

  /** The C library installs handlers for these signals when a process starts its first thread. */
  private static final long THREAD_SIGNAL_MASK = createSignalMask(32, 33);

  /**
   * The signals that Stallwatch handles from the first GPU call, to report a crash: ILL, TRAP,
   * ABRT, BUS, FPE, SEGV, SYS.
   */
  private static final long CRASH_SIGNAL_MASK = createSignalMask(4, 5, 6, 7, 8, 11, 31);

  /**
   * Stallwatch wraps the handlers of INT and TERM during a stall, until the watchdog detects the
   * recovery.
   */
  private static final long STALL_SIGNAL_MASK = createSignalMask(2, 15);

  /**
   * The observable result of a run. {@code fileSummaries} maps each file name to its permissions,
   * size and content hash.
   */
  record Outcome(int exitCode, String stdout, String stderr, Map<String, String> fileSummaries) {}

  static List<ProgramScenario> listScenarios() {
    Pattern definitionPattern = Pattern.compile("(?m)^(?:def )?shape_(\\w+)\\(\\)");
    return Stream.of("shapes.sh", "shapes.py")
        .flatMap(
            fileName ->
                definitionPattern
                    .matcher(
                        ProcessRun.readFile(TestEnvironment.getStagedPath("shapes/" + fileName)))
                    .results()
                    .map(match -> new ProgramScenario(fileName, match.group(1))))
        .toList();
  }

  boolean usesGpu() {
    return name.startsWith("gpu_");
  }

  /** Returns true if the scenario uses seconds of CPU time. */
  boolean isCpuIntensive() {
    return name.matches(".*(jdk|mpi).*");
  }

  ProcessRun startUnmonitored(LaunchBuilder launch, int kernelMillis) {
    return configureLaunch(launch, kernelMillis).startCommand(buildCommand());
  }

  ProcessRun startMonitored(LaunchBuilder launch, String options, int kernelMillis) {
    return configureLaunch(launch, kernelMillis)
        .startMonitored(options + ",report-dir=../reports", buildCommand());
  }

  private LaunchBuilder configureLaunch(LaunchBuilder launch, int kernelMillis) {
    TestEnvironment.getStagedPath("builds/musl");
    TestEnvironment.getStagedPath("builds/mpi-sum");
    for (Jdk jdk : Jdk.values()) {
      launch.setEnv(jdk.name(), jdk.getHome());
    }
    return launch
        .setEnv("STAGE", TestEnvironment.STAGE_DIRECTORY)
        .setEnv("MS", kernelMillis)
        .addShellWrapper("ulimit -c 0; mkdir work; cd work; exec \"$@\"");
  }

  private Object[] buildCommand() {
    String program = fileName.endsWith(".py") ? PYTHON_PATH : "/bin/bash";
    TestEnvironment.requireComponent(Files.exists(Path.of(program)), program);
    return new Object[] {program, TestEnvironment.getStagedPath("shapes/" + fileName), name};
  }

  /**
   * Waits for {@code run} to exit and returns its outcome, without the documented messages and
   * signal handlers that Stallwatch adds to a GPU process.
   */
  Outcome awaitOutcome(ProcessRun run, boolean expectsStall) {
    int exitCode = run.awaitExitCode(LONG_TIMEOUT);
    long addedSignalMask =
        usesGpu()
            ? THREAD_SIGNAL_MASK | CRASH_SIGNAL_MASK | (expectsStall ? STALL_SIGNAL_MASK : 0)
            : 0;
    return new Outcome(
        exitCode,
        SIGNAL_MASK_LINE
            .matcher(run.getStdout())
            .replaceAll(line -> clearSignalBits(addedSignalMask, line)),
        usesGpu() ? STALLWATCH_LINES.matcher(run.getStderr()).replaceAll("") : run.getStderr(),
        ProcessRun.callUnchecked(() -> summarizeFiles(run.getDirectory().resolve("work"))));
  }

  private static String clearSignalBits(long addedSignalMask, MatchResult line) {
    long excludedMask =
        line.group(1).equals("SigCgt") ? addedSignalMask : addedSignalMask & THREAD_SIGNAL_MASK;
    return line.group(1)
        + Long.toHexString(Long.parseUnsignedLong(line.group(2), 16) & ~excludedMask);
  }

  private static long createSignalMask(int... signals) {
    return IntStream.of(signals).mapToLong(signal -> 1L << (signal - 1)).sum();
  }

  private static Map<String, String> summarizeFiles(Path workDirectory) throws Exception {
    Map<String, String> files = new TreeMap<>();
    try (Stream<Path> paths = Files.walk(workDirectory)) {
      for (Path path : paths.toList()) {
        byte[] content = Files.isDirectory(path) ? new byte[0] : Files.readAllBytes(path);
        files.put(
            workDirectory.relativize(path).toString(),
            "%s, %d bytes, hash %d"
                .formatted(
                    PosixFilePermissions.toString(Files.getPosixFilePermissions(path)),
                    content.length,
                    Arrays.hashCode(content)));
      }
    }
    return files;
  }

  @Override
  public String toString() {
    return fileName + " " + name;
  }
}
