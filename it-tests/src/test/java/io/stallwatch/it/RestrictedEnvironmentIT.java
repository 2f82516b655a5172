package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.MethodSource;

/**
 * Tests each kind of termination under restrictions such as PID 1, a blocked stderr or a full disk.
 */
@Simulated
class RestrictedEnvironmentIT extends ForkingTest {
  private static final String OPTIONS = KILL_OPTIONS + ",grace=1s,exit-timeout=2s";

  enum Restriction {
    AS_PID_1,
    WITH_XRS,
    WITH_LIBJSIG,
    STDERR_FULL,
    STDERR_UNREAD,
    STDERR_CLOSED,
    DISK_FULL
  }

  private LaunchBuilder createRestrictedLaunch(Restriction restriction) {
    LaunchBuilder launch = createAgentLaunch(OPTIONS);
    return switch (restriction) {
      case AS_PID_1 -> unshareNamespaces(launch, "--pid", "--fork", "--mount-proc");
      case WITH_XRS -> launch.addJvmFlags("-Xrs");
      case WITH_LIBJSIG ->
          launch.addWrapper("env", "LD_PRELOAD=" + Jdk.JDK_17.getHome().resolve("lib/libjsig.so"));
      case STDERR_FULL ->
          launch.addShellWrapper(
              "mkfifo pipe; exec 3<>pipe; head -c 65536 /dev/zero >&3; exec \"$@\" 2>&3");
      case STDERR_UNREAD ->
          launch.addShellWrapper("mkfifo pipe; exec 3<>pipe 4>pipe 3>&-; exec \"$@\" 2>&4");
      case STDERR_CLOSED -> launch.addShellWrapper("exec \"$@\" 2>&-");
      case DISK_FULL ->
          unshareNamespaces(launch, "--mount")
              .setEnv("STALLWATCH_DIR", "full")
              .setEnv("STALLWATCH_REPORT_DIR", "full")
              .addJvmFlags("-Djava.io.tmpdir=full")
              .addShellWrapper(
                  "mkdir full; mount -t tmpfs -o size=4k none full; head -c 4096 /dev/zero >full/filler; exec \"$@\"");
    };
  }

  private LaunchBuilder unshareNamespaces(LaunchBuilder launch, String... namespaces) {
    TestEnvironment.requireComponent(
        createLaunch()
                .startCommand("unshare", "--user", "--map-root-user", "--mount", "true")
                .awaitExitCode()
            == 0,
        "user namespaces");
    return launch.addWrapper("unshare", "--user", "--map-root-user").addWrapper(namespaces);
  }

  static Stream<Arguments> listTerminationCases() {
    return Stream.of(Restriction.values())
        .flatMap(
            restriction ->
                Stream.of(
                    Arguments.of(
                        restriction, "Bindings.runWithJcudaDriver " + STALL_KERNEL_MILLIS, 81),
                    Arguments.of(restriction, "Faults.faultAndContinue trap_now linger", 83),
                    Arguments.of(restriction, "Faults.faultAndContinue trap_now hook-hangs", 83),
                    Arguments.of(restriction, "Faults.abortAfterFault none trap_now", 134),
                    Arguments.of(restriction, "Faults.abortAfterFault hangs trap_now", 134)));
  }

  @ParameterizedTest
  @MethodSource("listTerminationCases")
  void terminatesFaultyJob(Restriction restriction, String job, int exitCode) {
    createRestrictedLaunch(restriction)
        .startJob((Object[]) job.split(" ", -1))
        .assertExitCode(exitCode);
  }

  @ParameterizedTest
  @EnumSource
  void preservesHealthyJobResult(Restriction restriction) {
    assertThat(
            createRestrictedLaunch(restriction)
                .startJob("HealthyJobs.countOnGpu", 2, 100)
                .assertExitCode(5)
                .getStdout())
        .isEqualTo("counted 200\n");
  }

  @ParameterizedTest
  @EnumSource(names = {"AS_PID_1", "WITH_XRS", "WITH_LIBJSIG", "STDERR_FULL"})
  void terminatesUnresponsiveJvm(Restriction restriction) {
    createRestrictedLaunch(restriction)
        .addJvmFlags("-XX:+UseParallelGC", "-Xmx128m")
        .startJob("Stalls.blockGcDuringCopy", STALL_KERNEL_MILLIS)
        .assertExitCode(81);
  }

  @ParameterizedTest
  @EnumSource(names = {"WITH_XRS", "WITH_LIBJSIG"})
  void terminatesUnresponsiveJvmOnSigterm(Restriction restriction) {
    createRestrictedLaunch(restriction)
        .addAgent("kill-after=off")
        .addJvmFlags("-XX:+UseParallelGC", "-Xmx128m")
        .startJob("Stalls.blockGcDuringCopy", STALL_KERNEL_MILLIS)
        .awaitStderr("is unresponsive")
        .sendSignal("TERM")
        .assertExitCode(143);
  }

  @Test
  void reportsToStderrIfDiskIsFull() {
    assertThat(
            createRestrictedLaunch(Restriction.DISK_FULL)
                .startJob("Bindings.runWithJcudaDriver", STALL_KERNEL_MILLIS)
                .assertExitCode(81)
                .getStderr())
        .contains(
            "no flight record in",
            "No space left on device",
            ": spin",
            "the full report could not be written");
  }

  @OnBothJdks
  void reportsFaultAndTerminatesIfThreadCreationFails(Jdk jdk) {
    assertThat(
            createAgentLaunch(OPTIONS)
                .setJdk(jdk)
                .startJob("Faults.faultAndContinue", "trap_now", "no-threads")
                .assertExitCode(83)
                .getStderr())
        .contains("suspect: trap_now");
  }

  @Test
  void loadsLibraryIfTempDirectoryIsNoexec() {
    unshareNamespaces(createAgentLaunch(KILL_OPTIONS), "--mount")
        .addJvmFlags("-Djava.io.tmpdir=noexec")
        .addShellWrapper("mkdir noexec; mount -t tmpfs -o noexec none noexec; exec \"$@\"")
        .startJob("Bindings.runWithJcudaDriver", STALL_KERNEL_MILLIS)
        .assertExitCode(81);
  }

  @Test
  void writesReportToTempDirectoryIfWorkingDirectoryIsReadOnly() {
    ProcessRun run =
        unshareNamespaces(createAgentLaunch(KILL_OPTIONS), "--mount")
            .addJvmFlags("-Djava.io.tmpdir=" + tempDirectory)
            .addShellWrapper("mkdir ro; mount -t tmpfs -o ro none ro; cd ro; exec \"$@\"")
            .startJob("Bindings.runWithJcudaDriver", STALL_KERNEL_MILLIS)
            .assertExitCode(81);

    assertThat(run.getStderr()).contains("full report in " + tempDirectory + "/stallwatch-");
  }
}
