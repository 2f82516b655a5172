package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Predicate;
import java.util.function.Supplier;

/**
 * One trial of the soak test. A seed determines the program, faults, signals, thread counts,
 * garbage collector and timings. A faulty job must exit by its deadline, and a healthy job must
 * behave as it does without Stallwatch.
 */
final class SoakTrial {
  /** Added to the configured timeouts, to cover report generation and machine load. */
  private static final Duration DEADLINE_MARGIN = Duration.ofSeconds(10);

  private static final List<String> FAULTY_JVM_JOBS =
      List.of(
          "81 Bindings.runWithJcudaDriver 25000",
          "81 Bindings.runWithProcAddress 25000",
          "81 Stalls.waitInCall cuStreamQuery 25000",
          "81 Stalls.waitInCall cuLaunchKernel 25000",
          "81 Stalls.blockGcDuringCopy 25000",
          "81 Stalls.waitWithLiveThreads THREADS THREADS 25000",
          "81 Stalls.waitAfterShortLivedThreads THREADS 25000",
          "81 Exits.stallWithHook frees",
          "81 Exits.stallWithHook joins",
          "81 Exits.hangInAtexitHandler",
          "82 Deadlocks.deadlockOnMonitor stream",
          "83 Faults.faultAndContinue trap_now linger",
          "83 Faults.faultAndContinue write_astray return",
          "83 Faults.faultAndContinue fail_assert hook-hangs",
          "83 Faults.faultAndContinue trap_now atexit-hangs",
          "83 Faults.faultAndContinue trap_now native-exit-locked",
          "83 Faults.faultAndContinue trap_now no-threads",
          "83 Faults.continueTasksAfterFault trap_now 1000",
          "1 Faults.faultAndContinue trap_now native-exit",
          "134 Faults.abortAfterFault none trap_now",
          "134 Faults.abortAfterFault hangs trap_now");

  /**
   * Faulty staged programs without a JVM. Each entry has the expected exit code, followed by the
   * command.
   */
  private static final List<String> FAULTY_PROGRAMS =
      List.of(
          "83 native/after_incident fault sleeps",
          "83 native/after_incident fault retries",
          "83 native/after_incident fault spins",
          "83 native/after_incident fault logs",
          "83 native/after_incident fault reads-stdin",
          "83 native/after_incident fault exits-with-zero",
          "81 native/after_incident stall logs",
          "81 native/after_incident stall sleeps",
          "81 native/host_phases hang",
          "139 native/crashes unhandled",
          "139 native/crashes reraises",
          "132 native/crashes illegal",
          "83 python/endings.py fault main",
          "83 python/endings.py fault thread",
          "83 python/endings.py fault swallows",
          "81 python/endings.py stall main",
          "81 python/endings.py stall thread",
          "81 python/endings.py stall checks",
          "81 python/endings.py rests main");

  /** Scenarios that write a checkpoint for 3 s after a fault or during a stall. */
  private static final List<String> CHECKPOINT_SCENARIOS =
      List.of(
          "fault small-files",
          "fault in-place",
          "fault pipe",
          "fault mapping",
          "fault socket",
          "fault child",
          "stall default",
          "stall mapping",
          "stall one-send");

  /**
   * Programs that exit with code 0. Their pauses between GPU calls exceed the host hang timeout.
   */
  private static final List<String> HEALTHY_PROGRAMS =
      List.of(
          "native/host_phases write:3000 kernel",
          "native/host_phases sleep:500 kernel write:2500",
          "native/host_phases compute:3000 kernel",
          "native/process_edge_cases fork_workers _exit",
          "native/process_edge_cases fork_workers exec",
          "native/process_edge_cases fork_workers SIGTERM",
          "native/process_edge_cases exit_main_thread",
          "native/process_edge_cases cancel_first_caller",
          "native/process_edge_cases fork_without_handlers",
          "native/crashes recovers",
          "native/crashes recovers-later",
          "python/endings.py none main",
          "python/endings.py none thread");

  /**
   * Options with which any incident terminates the job immediately. The call timeouts are 5 s, and
   * the host hang timeout is 2 s.
   */
  private static final String STRICT_OPTIONS =
      "timeout=400ms,timeout.launch=5s,timeout.sync=5s,timeout.copy=5s,timeout.memory=5s,"
          + "kill-after=0s,kill-idle-after=0s,grace=0s,exit-timeout=5s";

  private static final List<ProgramScenario> PROGRAM_SCENARIOS = ProgramScenario.listScenarios();
  private static final Map<ProgramScenario, ProgramScenario.Outcome> UNMONITORED_OUTCOMES =
      new ConcurrentHashMap<>();

  private final SplittableRandom random;
  private final LaunchBuilder launch;

  private final Supplier<LaunchBuilder> launchFactory;

  /** {@code launchSupplier} must return a new launch, with a separate directory, on each call. */
  SoakTrial(SplittableRandom random, Supplier<LaunchBuilder> launchSupplier) {
    this.random = random;
    launchFactory = launchSupplier;
    launch = launchSupplier.get().addShellWrapper("ulimit -c 0; exec \"$@\"");
  }

  private <T> T chooseRandom(List<T> choices) {
    return choices.get(random.nextInt(choices.size()));
  }

  private void sleepRandomly(int maxMillis) {
    long sleepMillis = random.nextInt(maxMillis);
    ProcessRun.callUnchecked(
        () -> {
          Thread.sleep(sleepMillis);
          return null;
        });
  }

  /**
   * Sends {@code signal} to {@code run}, and ignores the failure if the process has already exited.
   */
  private static void sendSignalIfAlive(ProcessRun run, String signal) {
    if (run.isAlive()) {
      run.trySendSignal(signal);
    }
  }

  private void suspendRandomly(ProcessRun run) {
    if (random.nextInt(3) == 0) {
      sleepRandomly(500);
      sendSignalIfAlive(run, "STOP");
      sleepRandomly(1000);
      sendSignalIfAlive(run, "CONT");
    }
  }

  private LaunchBuilder configureRandomJvm() {
    return launch
        .setJdk(chooseRandom(List.of(Jdk.JDK_17, Jdk.JDK_25)))
        .addJvmFlags(
            "-XX:+Use" + chooseRandom(List.of("G1", "Parallel", "Serial", "Z")) + "GC", "-Xmx128m");
  }

  /**
   * Returns a random scenario that matches {@code filter}. CPU-intensive scenarios have a quarter
   * of the normal weight.
   */
  private ProgramScenario chooseScenario(Predicate<ProgramScenario> filter) {
    ProgramScenario scenario = chooseRandom(PROGRAM_SCENARIOS);
    return filter.test(scenario) && (!scenario.isCpuIntensive() || random.nextInt(4) == 0)
        ? scenario
        : chooseScenario(filter);
  }

  void runFaultyJob() {
    int timeoutMillis = random.nextInt(300, 900);
    int killAfterMillis = random.nextInt(300);
    int graceMillis = random.nextInt(500);
    int exitTimeoutMillis = random.nextInt(300, 1000);
    String options =
        "timeout=%dms,kill-after=%dms,grace=%dms,exit-timeout=%dms"
            .formatted(timeoutMillis, killAfterMillis, graceMillis, exitTimeoutMillis);
    // An exit that appears to make progress may take ten times exit-timeout.
    Duration deadline =
        DEADLINE_MARGIN.plusMillis(
            timeoutMillis + killAfterMillis + graceMillis + 10L * exitTimeoutMillis);
    int categoryIndex = random.nextInt(13);
    if (categoryIndex >= 10) {
      runSimultaneousExit(SimultaneousExit.FAULTY_SCENARIOS);
    } else if (categoryIndex < 2) {
      runStalledScenario(options, deadline);
    } else if (categoryIndex < 3) {
      runCheckpointScenario(timeoutMillis);
    } else if (categoryIndex < 7) {
      String testCase = chooseRandom(FAULTY_PROGRAMS);
      ProcessRun run = startProgram(options + ",kill-idle-after=0s", testCase.split(" ", 2)[1]);
      assertExpectedExit(testCase, run, deadline.plusMillis(5L * timeoutMillis));
    } else {
      String testCase =
          chooseRandom(FAULTY_JVM_JOBS).replace("THREADS", "" + random.nextInt(1, 200));
      Object[] job = testCase.split(" ", 2)[1].split(" ", -1);
      assertExpectedExit(testCase, configureRandomJvm().addAgent(options).startJob(job), deadline);
    }
  }

  private void runSimultaneousExit(List<SimultaneousExit> scenarios) {
    SimultaneousExit scenario = chooseRandom(scenarios);
    scenario.assertOutcome(scenario.startJob(launchFactory.get(), random.nextInt(2, 65)));
  }

  private ProcessRun startProgram(String options, String command) {
    List<String> arguments = new ArrayList<>(List.of(command.split(" ", -1)));
    arguments.set(0, TestEnvironment.getStagedPath(arguments.get(0)).toString());
    if (command.startsWith("python/")) {
      arguments.add(0, ProgramScenario.PYTHON_PATH);
    }
    return launch.startMonitored(options, arguments.toArray());
  }

  private void runCheckpointScenario(int timeoutMillis) {
    String scenario = chooseRandom(CHECKPOINT_SCENARIOS);
    String options = "timeout=" + timeoutMillis + "ms,kill-after=0s,grace=1s,exit-timeout=2s";
    ProcessRun run =
        startProgram(options, "native/after_incident " + scenario)
            .awaitStderr("stallwatch: monitoring");
    if (!scenario.matches(
        ".* (pipe|socket|one-send)")) { // SIGSTOP alone causes a partial write in these scenarios
      suspendRandomly(run);
    }

    assertThat(run.awaitExitCode(DEADLINE_MARGIN.multipliedBy(2)))
        .as("%s: %s", scenario, run)
        .isEqualTo(scenario.startsWith("stall") ? 81 : 20);
    assertThat(run.getStdout()).as("%s: %s", scenario, run).isEqualTo("saved\natexit ran\n");
  }

  /**
   * Runs a scenario that stalls. The GPU process may be a grandchild, so the script determines the
   * exit code.
   */
  private void runStalledScenario(String options, Duration deadline) {
    ProgramScenario scenario = chooseScenario(ProgramScenario::usesGpu);
    ProcessRun run =
        scenario.startMonitored(launch, options, 25_000).awaitStderr("stallwatch: monitoring");
    suspendRandomly(run);

    assertThat(run.awaitExitCode(deadline)).as("%s: %s", scenario, run).isNotZero();
    assertThat(run.getStderr()).as("%s", scenario).contains("stallwatch: stall:", "exit code 81");
  }

  /**
   * Asserts that {@code run} exits within {@code deadline}. The first token of {@code testCase} is
   * the expected exit code.
   */
  private void assertExpectedExit(String testCase, ProcessRun run, Duration deadline) {
    run.awaitStderr("stallwatch: monitoring");
    suspendRandomly(run);
    List<Integer> expectedExitCodes =
        new ArrayList<>(List.of(Integer.valueOf(testCase.split(" ", 2)[0])));
    if (random.nextInt(4) == 0) {
      sleepRandomly(1500);
      boolean usesSigterm = random.nextBoolean();
      sendSignalIfAlive(run, usesSigterm ? "TERM" : "INT");
      // If the signal arrives first, it determines the exit code; if that exit then hangs, the
      // code is 81.
      expectedExitCodes.addAll(List.of(usesSigterm ? 143 : 130, 81));
    }
    assertThat(run.awaitExitCode(deadline)).as("%s: %s", testCase, run).isIn(expectedExitCodes);
  }

  void runHealthyJob() {
    int categoryIndex = random.nextInt(12);
    if (categoryIndex >= 10) {
      runSimultaneousExit(SimultaneousExit.HEALTHY_SCENARIOS);
      return;
    }
    ProcessRun run =
        categoryIndex < 3
            ? runHealthyJvm()
            : categoryIndex < 5 ? runHealthyProgram() : runHealthyScenario();

    assertThat(run.getStderr().lines().filter(line -> line.startsWith("stallwatch:")))
        .as("%s", run)
        .allMatch(line -> line.startsWith("stallwatch: monitoring "));
    assertThat(run.listFiles(".rec")).as("%s", run).isEmpty();
  }

  private ProcessRun runHealthyProgram() {
    ProcessRun run = startProgram(STRICT_OPTIONS, chooseRandom(HEALTHY_PROGRAMS));
    suspendRandomly(run);
    return run.assertExitCode(0);
  }

  private ProcessRun runHealthyScenario() {
    ProgramScenario scenario = chooseScenario(candidate -> true);
    ProgramScenario.Outcome expectedOutcome =
        UNMONITORED_OUTCOMES.computeIfAbsent(
            scenario, key -> key.awaitOutcome(key.startUnmonitored(launchFactory.get(), 1), false));
    ProcessRun run = scenario.startMonitored(launch, STRICT_OPTIONS, random.nextInt(300));
    suspendRandomly(run);

    assertThat(scenario.awaitOutcome(run, false))
        .as("%s: %s", scenario, run)
        .isEqualTo(expectedOutcome);
    return run;
  }

  private ProcessRun runHealthyJvm() {
    configureRandomJvm()
        .addAgent(
            STRICT_OPTIONS
                + ",probes="
                + chooseRandom(List.of("jcuda+driver", "jcuda+driver", "jcuda", "driver")));
    int threadCount = random.nextInt(1, 32);
    int kernelMillis = random.nextInt(300);
    String[] testCase =
        chooseRandom(
                List.of(
                    "HealthyJobs.countOnGpu "
                        + threadCount
                        + " "
                        + kernelMillis
                        + "|5|counted "
                        + threadCount * kernelMillis,
                    "Stalls.waitInCall "
                        + chooseRandom(
                            List.of(
                                "cuEventSynchronize",
                                "cuStreamQuery",
                                "cuMemcpyDtoH",
                                "cuMemFree",
                                "cuLaunchKernel"))
                        + " "
                        + kernelMillis
                        + "|0|done",
                    "Stalls.waitAfterShortLivedThreads "
                        + 10 * threadCount
                        + " "
                        + kernelMillis
                        + "|0|done",
                    "Stalls.blockGcDuringCopy " + kernelMillis + "|0|done\nhook ran",
                    "Stalls.waitForGraph " + kernelMillis + "|0|callback\ndone",
                    "HealthyJobs.retryAfterOutOfMemory|0|2\n0\ndone",
                    "Exits.exitWithSlowHook waits " + kernelMillis + "|3|counted 1\nhook ran",
                    "Exits.exitWithSlowHook writes "
                        + kernelMillis
                        + "|3|checkpoint whole\nhook ran"))
            .split("\\|", -1);
    ProcessRun run = launch.startJob((Object[]) testCase[0].split(" ", -1));
    suspendRandomly(run);

    assertThat(run.awaitExitCode(Duration.ofSeconds(60)) + "|" + run.getStdout())
        .as("%s: %s", testCase[0], run)
        .isEqualTo(testCase[1] + "|" + testCase[2] + "\n");
    assertThat(run.getStderr())
        .as("%s", testCase[0])
        .startsWith("stallwatch: monitoring")
        .hasLineCount(1);
    return run;
  }
}
