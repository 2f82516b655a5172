package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Options are parsed consistently from flags, environment variables and files, and an invalid
 * option gives an error that names the cause.
 */
@Simulated
class RunOptionsIT extends ForkingTest {
  private static final String SHORT_TIMEOUT_OPTIONS = "timeout=500ms,kill-after=0s";

  private final Path spinProgram = TestEnvironment.getStagedPath("native/spin");

  private ProcessRun startRunCommand(String arguments) {
    return createLaunch().startStallwatch((Object[]) ("run " + arguments).split(" ", -1));
  }

  @ParameterizedTest
  @CsvSource({
    "--gpu-dump true --, true",
    "--gpu-dump FALSE, false",
    "--gpu_dump, true",
    "--gpu-dump --timeout 5s --, true"
  })
  void acceptsBooleanFlagWithOrWithoutValue(String flags, String value) {
    assertThat(
            startRunCommand(flags + " printenv STALLWATCH_GPU_DUMP").assertExitCode(0).getStdout())
        .isEqualTo(value + "\n");
  }

  @ParameterizedTest
  @CsvSource({
    "--gpu-dump on, gpu-dump=on: expected false or true",
    "--report-dir my dir, \"dir\" is neither an option nor after --",
    "--report-dir --kill-after=0s, report-dir=: the value is missing"
  })
  void rejectsAmbiguousFlagValues(String flags, String expectedMessage) {
    assertThat(startRunCommand(flags + " -- echo ran").assertExitCode(2).getStderr())
        .contains(expectedMessage)
        .hasLineCount(1);
  }

  /** Starts the shell script {@code script}, which receives the native job as $0. */
  private ProcessRun startScript(String options, String script) {
    return createLaunch().startMonitored(options, "sh", "-c", script, spinProgram);
  }

  @Test
  void allowsScriptToDisableKillAfterForOneChild() {
    ProcessRun run =
        startScript(
            SHORT_TIMEOUT_OPTIONS,
            "STALLWATCH_KILL_AFTER=off $0 1500; echo $?; $0 " + STALL_KERNEL_MILLIS);

    assertThat(run.assertExitCode(81).getStdout()).isEqualTo("result 0\n0\n");
    assertThat(run.getLogLines("stall")).hasSize(2);
  }

  @Test
  void allowsScriptToUnsetOptionAndUseRelativeConfigFile() {
    ProcessRun run =
        startScript(
            "timeout.sync=1h",
            "unset STALLWATCH_TIMEOUT_SYNC; mkdir own; cd own; export STALLWATCH_CONFIG=file;"
                + "printf 'timeout=500ms\\nkill-after=0s\\nreport-dir=r' >file; exec $0 "
                + STALL_KERNEL_MILLIS);

    assertThat(run.assertExitCode(81).listFiles(".json"))
        .singleElement()
        .satisfies(file -> assertThat(file).hasParent(run.getDirectory().resolve("own/r")));
  }

  @Test
  void allowsScriptToToggleDriverProbe() {
    assertThat(startScript("", "STALLWATCH_PROBES=jcuda $0 1").assertExitCode(0).getStderr())
        .isEmpty();
    startScript("probes=jcuda", "STALLWATCH_PROBES=driver $0 1").assertHealthy();
  }

  @ParameterizedTest
  @ValueSource(strings = {"STALLWATCH_TIMEOUT=5", "STALLWATCH_KIL_AFTER=off"})
  void rejectsInvalidVariableInNativeAndJvmJobs(String variable) {
    ProcessRun job =
        startScript("", "export " + variable + "; /bin/echo untouched; $0 1").assertExitCode(2);
    ProcessRun jvmRun =
        startScript("", variable + " " + Jdk.JDK_17.getJavaPath() + " -version").assertExitCode(2);

    assertThat(job.getStdout()).isEqualTo("untouched\n");
    assertThat(job.getStderr()).isEqualTo(jvmRun.getStderr()).hasLineCount(1);
  }

  @Test
  void createsNoVisibleChildWhileReloadingOptions() {
    String job =
        """
        import ctypes, os, signal
        signal.signal(signal.SIGCHLD, lambda *_: print("SIGCHLD"))
        ctypes.CDLL("libcuda.so.1").cuInit(0)
        print(repr(open(f"/proc/self/task/{os.getpid()}/children").read()))
        """;
    ProcessRun run =
        createLaunch()
            .startMonitored(
                "",
                "env",
                "STALLWATCH_TIMEOUT=7s",
                TestEnvironment.findProgram("python3"),
                "-c",
                job);

    assertThat(run.assertHealthy().getStdout()).isEqualTo("''\n");
    assertThat(run.getStderr()).contains("timeout=7s");
  }

  @Test
  void readsConfigFileFromPipe() {
    ProcessRun run =
        createLaunch()
            .addShellWrapper("echo timeout=7s | \"$@\"")
            .startMonitored("config=/dev/stdin", "env", "STALLWATCH_GRACE=1s", spinProgram, 1);

    assertThat(run.assertHealthy().getStderr()).contains("timeout=7s");
  }

  @ParameterizedTest
  @ValueSource(strings = {"~/r", "$SCRATCH/r", "\"r\"", "r # note"})
  void expandsDirectoryValueInConfigFile(String value) throws IOException {
    Path file = Files.writeString(tempDirectory.resolve("config"), "report-dir = " + value + "\n");
    LaunchBuilder launch = createLaunch();
    launch.setEnv("HOME", launch.getDirectory()).setEnv("SCRATCH", launch.getDirectory());
    ProcessRun run =
        launch
            .startMonitored(
                SHORT_TIMEOUT_OPTIONS + ",config=" + file, spinProgram, STALL_KERNEL_MILLIS)
            .assertExitCode(81);

    assertThat(run.listFiles(".json").get(0)).hasParent(run.getDirectory().resolve("r"));
  }

  /**
   * The shell creates the directory and lists the files, so that the result does not depend on the
   * locale of the test JVM.
   */
  private static LaunchBuilder configureNonAsciiDirectory(
      LaunchBuilder launch, String setupCommand) {
    return launch
        .setEnv("LC_ALL", "C")
        .addShellWrapper(
            "name=$'r\\xc3\\xa9sum\\xc3\\xa9'; mkdir -p top/$name; cd top; (%s; \"$@\"); echo $?; dirname */*.json; ls | wc -l; rm -r ../top"
                .formatted(setupCommand));
  }

  @ParameterizedTest
  @ValueSource(strings = {"cd $name", "export STALLWATCH_REPORT_DIR=$name"})
  void resolvesNonAsciiDirectoryInCLocale(String setupCommand) {
    ProcessRun nativeRun =
        configureNonAsciiDirectory(createLaunch(), setupCommand)
            .startMonitored(SHORT_TIMEOUT_OPTIONS, spinProgram, STALL_KERNEL_MILLIS);
    ProcessRun jvmRun =
        configureNonAsciiDirectory(createAgentLaunch(SHORT_TIMEOUT_OPTIONS), setupCommand)
            .startJob("Bindings.runWithJcudaDriver", STALL_KERNEL_MILLIS);

    assertThat(nativeRun.assertExitCode(0).getStdout()).isEqualTo("81\nrésumé\n1\n");
    assertThat(jvmRun.assertExitCode(0).getStdout()).isEqualTo("81\nrésumé\n1\n");
    assertThat(jvmRun.getStderr()).contains("/résumé/stallwatch-");
  }

  @Test
  void rejectsNonUtf8DirectoryName() {
    ProcessRun run =
        createLaunch()
            .addShellWrapper("STALLWATCH_REPORT_DIR=$'r\\xe9' exec \"$@\"")
            .startMonitored("", "true");

    assertThat(run.assertExitCode(2).getStderr()).contains("the name is not UTF-8");
  }
}
