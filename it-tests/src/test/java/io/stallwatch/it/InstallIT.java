package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import org.junit.jupiter.api.Test;

/** Tests an installation outside the checkout, as unprivileged cluster users run it. */
@Simulated
class InstallIT extends ForkingTest {
  /** Copies the installation as files that only root can write, and returns its directory. */
  private Path copyInstallation() throws IOException {
    Files.setPosixFilePermissions(tempDirectory, PosixFilePermissions.fromString("rwxr-xr-x"));
    createLaunch()
        .startCommand(
            "cp",
            "-r",
            TestEnvironment.INSTALL_DIRECTORY,
            TestEnvironment.getStagedPath("sim"),
            TestEnvironment.getStagedPath("native/linked"),
            TestEnvironment.getStagedPath("kernels.ptx"),
            tempDirectory)
        .assertExitCode(0);
    return tempDirectory.resolve("install");
  }

  @Test
  void detectsStallsOfTwoUsersWithReadOnlyInstallAndNoexecTmp() throws IOException {
    Namespaces.requireRoot();
    Path installDirectory = copyInstallation();
    String script =
        "mkdir tmp; mount -t tmpfs -o noexec,mode=1777 none tmp; cd tmp; export TMP=$PWD STALLWATCH_DIR=$PWD _JAVA_OPTIONS=-Djava.io.tmpdir=$PWD;"
            + "for user in 61001 61002; do setpriv --reuid=$user --regid=$user --clear-groups \"$@\"; echo $?; done; ls -d stallwatch-6*";
    ProcessRun run =
        createLaunch()
            .addWrapper("unshare", "--mount")
            .addShellWrapper(script)
            .setEnv("LD_LIBRARY_PATH", tempDirectory.resolve("sim"))
            .startCommand(
                Jdk.JDK_17.getJavaPath(),
                "-jar",
                installDirectory.resolve("lib/stallwatch.jar"),
                "run",
                "--timeout=1s",
                "--kill-after=0s",
                tempDirectory.resolve("linked"),
                tempDirectory.resolve("kernels.ptx"),
                "spin",
                STALL_KERNEL_MILLIS);

    assertThat(run.assertExitCode(0).getStdout())
        .isEqualTo("81\n81\nstallwatch-61001\nstallwatch-61002\n");
    assertThat(run.getStderr().lines().filter(line -> line.contains(": spin<<<"))).hasSize(2);
  }

  /**
   * The child cannot read the settings file that the run command created, as is the case on another
   * node.
   */
  @Test
  void monitorsChildOfOtherUserWithInheritedOptions() throws IOException {
    Namespaces.requireRoot();
    Path installDirectory = copyInstallation();
    ProcessRun run =
        createLaunch()
            .addShellWrapper("chmod 1777 .; exec \"$@\"")
            .setEnv("LD_LIBRARY_PATH", tempDirectory.resolve("sim"))
            .addWrapper(
                installDirectory + "/bin/stallwatch",
                "run",
                "--timeout=1s",
                "--kill-after=0s",
                "--")
            .addWrapper("setpriv", "--reuid=61001", "--regid=61001", "--clear-groups")
            .startCommand(
                tempDirectory.resolve("linked"),
                tempDirectory.resolve("kernels.ptx"),
                "spin",
                STALL_KERNEL_MILLIS);

    assertThat(run.assertExitCode(81).getStderr())
        .startsWith("stallwatch: monitoring")
        .contains(": spin<<<");
    assertThat(run.getDirectory().resolve("records/stallwatch-61001")).isDirectory();
  }

  @Test
  void addsCommandToPathThroughModuleFile() throws IOException {
    Path lmod = Path.of("/usr/share/lmod/lmod/init/bash");
    TestEnvironment.requireComponent(Files.exists(lmod), "Lmod");
    Path installDirectory = copyInstallation();
    ProcessRun run =
        createLaunch()
            .setEnv("HOME", tempDirectory)
            .startCommand(
                "bash",
                "-c",
                ". "
                    + lmod
                    + "; module use $0/modulefiles; module load stallwatch; command -v stallwatch; ls $STALLWATCH_AGENT",
                installDirectory);

    assertThat(run.assertExitCode(0).getStdout())
        .isEqualTo(
            installDirectory
                + "/bin/stallwatch\n"
                + installDirectory
                + "/lib/stallwatch-agent.jar\n");
  }
}
