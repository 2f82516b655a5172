package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.List;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

/** Runs the shipped health checks with only the environment that Slurm and NHC provide. */
@Simulated
class NodeHealthHooksIT extends ForkingTest {
  private static final Path EXAMPLE_DIRECTORY =
      TestEnvironment.INSTALL_DIRECTORY.resolve("examples/slurm");
  private static final List<String> HOOK_NAMES = List.of("health-check", "epilog");
  private static final String GPU_LOST_REASON = "stallwatch: GPU 0 has fallen off the bus";

  private SlurmCluster slurm;

  @AfterEach
  void cancelJobs() throws IOException {
    if (slurm != null) {
      slurm.cancelAllJobs();
      for (String hook : HOOK_NAMES) {
        Files.delete(tempDirectory.resolve(hook));
      }
    }
  }

  private void setGpuState(String state) throws IOException {
    Files.writeString(tempDirectory.resolve("site/lib/state"), state);
  }

  /**
   * Starts a Slurm cluster that calls the shipped script {@code hook} directly. As at many sites,
   * slurmd has a custom installation prefix, and neither scontrol nor java is in /usr/bin.
   */
  private void startCluster(String hook, String slurmdVariables) throws IOException {
    Path siteDirectory = tempDirectory.resolve("site");
    Path scontrol = Path.of(TestEnvironment.findProgram("scontrol"));
    copyFile(scontrol, siteDirectory.resolve("bin"));
    copyFile(Path.of(TestEnvironment.findProgram("slurmd")), siteDirectory.resolve("sbin"));
    copyFile(TestEnvironment.getStagedPath("nvml/libnvidia-ml.so.1"), siteDirectory.resolve("lib"));
    setGpuState("fine");
    String script =
        """
        if [[ $1 == */slurmd ]]; then
          mount --bind /dev/null %1$s
          [[ ! -e /usr/bin/java ]] || mount --bind /dev/null /usr/bin/java
          set -- env PATH=/usr/bin:/bin LD_LIBRARY_PATH=%2$s/lib %3$s %2$s/sbin/slurmd "${@:2}"
        fi\
        """
            .formatted(scontrol, siteDirectory, slurmdVariables);
    slurm =
        new SlurmCluster(
            tempDirectory,
            tempDirectory.resolve("node"),
            () -> Namespaces.applyMounts(createNodeLaunch(), script));
    for (String name : HOOK_NAMES) {
      Path target = name.equals(hook) ? EXAMPLE_DIRECTORY.resolve(name) : Path.of("/bin/true");
      Path link = Files.createSymbolicLink(tempDirectory.resolve("link"), target);
      Files.move(link, tempDirectory.resolve(name), StandardCopyOption.ATOMIC_MOVE);
    }
  }

  private static void copyFile(Path file, Path directory) throws IOException {
    Files.copy(file, Files.createDirectories(directory).resolve(file.getFileName()));
  }

  /** Returns a JAVA_HOME assignment for a JDK other than that of the default java executable. */
  private static String selectAlternateJavaHome() throws IOException {
    Path defaultJavaPath = Path.of(TestEnvironment.findProgram("java")).toRealPath();
    Path home = Jdk.JDK_25.getHome().toRealPath();
    return "JAVA_HOME=" + (defaultJavaPath.startsWith(home) ? Jdk.JDK_17.getHome() : home);
  }

  private void runEmptyJob() {
    slurm
        .createLaunch()
        .startCommand("sbatch", "--chdir=" + tempDirectory, "--wrap=true")
        .assertExitCode(0);
    slurm.waitUntil("the job and its epilog", () -> slurm.runCommand("squeue", "-h").isEmpty());
  }

  @Test
  void drainsFaultyNodeInHealthCheck() throws IOException {
    startCluster("health-check", selectAlternateJavaHome());
    setGpuState("lost");

    slurm.waitUntil(
        "the drained node state", () -> slurm.getNodeState().equals("drained " + GPU_LOST_REASON));
  }

  @Test
  void drainsOnlyFaultyNodeInEpilog() throws IOException {
    startCluster("epilog", selectAlternateJavaHome());
    for (String state : List.of("fine", "remap action=0", "no-driver")) {
      setGpuState(state);
      runEmptyJob();
      assertThat(slurm.getNodeState()).as(state).startsWith("idle");
    }
    setGpuState("lost");
    runEmptyJob();

    assertThat(slurm.getNodeState()).isEqualTo("drained " + GPU_LOST_REASON);
  }

  @Test
  void failsEpilogIfCheckCannotRun() throws IOException {
    startCluster("epilog", "STALLWATCH_HOME=/nowhere");
    runEmptyJob();

    assertThat(slurm.getNodeState()).isEqualTo("drained Epilog error");
  }

  @Test
  void preservesExistingDrainReason() throws IOException {
    startCluster("none", "");
    slurm.runCommand(
        "scontrol", "update", "NodeName=n1", "State=DRAIN", "Reason=new fans [ticket 12]");
    ProcessRun check =
        slurm
            .createLaunch()
            .addLibraryDirectory("nvml")
            .setEnv("SIM_NVML", "lost")
            .startStallwatch("check", "--drain", "--node=n1");

    check.assertExitCode(2);
    assertThat(slurm.getNodeState()).isEqualTo("drained new fans [ticket 12]");
    assertThat(check.getStdout()).contains("n1 is already out of service (new fans [ticket 12])");
  }

  @Test
  void failsHookIfDrainFails() {
    ProcessRun hook =
        Namespaces.applyMounts(
                createNodeLaunch(),
                "mount --bind /dev/null " + TestEnvironment.findProgram("scontrol"))
            .addLibraryDirectory("nvml")
            .setEnv("SIM_NVML", "lost")
            .setEnv("SLURM_JOB_ID", 7)
            .setEnv("JAVA_HOME", Jdk.JDK_17.getHome())
            .addWrapper("env", "-u", "PATH")
            .startCommand(EXAMPLE_DIRECTORY.resolve("epilog"));

    assertThat(hook.assertExitCode(1).getStdout())
        .contains("after job 7: CRITICAL", "not drained", "scontrol");
  }

  /**
   * Runs the command of nhc.conf with NHC's PATH, and returns true if the command exits with code
   * 0. NHC itself is not available as a package.
   */
  private boolean runNhcCheck(String state) throws IOException {
    String line =
        ProcessRun.readFile(EXAMPLE_DIRECTORY.resolve("nhc.conf"))
            .replaceAll("(?m)^#.*", "")
            .strip();
    String expectedPrefix = "* || check_cmd_status -t 20 -r 0 ";
    assertThat(line).startsWith(expectedPrefix);
    return Namespaces.mountInstallation(createLaunch(), tempDirectory.resolve("node"))
            .addLibraryDirectory("nvml")
            .setEnv("SIM_NVML", state)
            .addWrapper("env", "PATH=/sbin:/usr/sbin:/bin:/usr/bin")
            .startCommand("bash", "-c", line.substring(expectedPrefix.length()))
            .awaitExitCode()
        == 0;
  }

  @Test
  void failsNhcCheckForNodeFaultButNotJobStall() throws IOException {
    createNodeLaunch()
        .startMonitored("timeout=1s", TestEnvironment.getStagedPath("native/spin"), 120_000)
        .awaitStderr("stall:");

    assertThat(runNhcCheck("fine")).isTrue();
    assertThat(runNhcCheck("lost")).isFalse();
    assertThat(runNhcCheck("no-driver")).isFalse();
  }
}
