package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Locale;
import org.junit.jupiter.api.Test;

/**
 * Tests the shipped systemd unit without systemd: its command runs with the mounts and capabilities
 * that systemd.exec(5) specifies for its settings.
 */
@Simulated
class SystemdServiceIT extends ForkingTest {
  private static final Path UNIT_FILE =
      TestEnvironment.INSTALL_DIRECTORY.resolve("dashboards/systemd/stallwatch.service");
  private static final String TEXTFILE_DIRECTORY = "/var/lib/prometheus/node-exporter";

  private static String readUnitSetting(String name) {
    return ProcessRun.readFile(UNIT_FILE)
        .lines()
        .filter(line -> line.startsWith(name + "="))
        .map(line -> line.substring(name.length() + 1))
        .findFirst()
        .orElse("");
  }

  private LaunchBuilder createInstalledLaunch() throws IOException {
    return Namespaces.mountInstallation(
        createLaunch(), Files.createDirectories(tempDirectory.resolve("node")));
  }

  /**
   * Starts the unit's command with {@code flag}. The test directory "lib" is mounted at /var/lib,
   * and has a subdirectory owned by the node_exporter user.
   */
  private ProcessRun startService(String flag) throws IOException {
    Namespaces.requireRoot();
    Path textfiles = Files.createDirectories(tempDirectory.resolve("lib/prometheus/node-exporter"));
    Files.setAttribute(textfiles, "unix:uid", 65534);
    assertThat(readUnitSetting("ProtectSystem")).isEqualTo("strict");
    String mountScript =
        """
        mount --bind %s /var/lib
        for path in %s; do [[ ! -e ${path#-} ]] || mount --bind "${path#-}" "${path#-}"; done
        for path in / /var/lib /run /run/stallwatch; do mount -o remount,bind,ro $path; done
        exec "$@"
        """
            .formatted(tempDirectory.resolve("lib"), readUnitSetting("ReadWritePaths"));
    String capabilities =
        readUnitSetting("CapabilityBoundingSet").toLowerCase(Locale.ROOT).replace("cap_", "+");
    return Namespaces.restrictCapabilities(
            createInstalledLaunch().addShellWrapper("set -e; " + mountScript),
            capabilities.replace(' ', ','))
        .addWrapper(readUnitSetting("ExecStart").split(" ", -1))
        .startCommand(flag);
  }

  @Test
  void writesTextfileForNodeExporter() throws IOException {
    createNodeLaunch()
        .startMonitored("", TestEnvironment.getStagedPath("native/spin"), STALL_KERNEL_MILLIS)
        .awaitStderr("monitoring");
    Path file = tempDirectory.resolve("lib/prometheus/node-exporter/stallwatch.prom");
    ProcessRun service = startService("--textfile=" + TEXTFILE_DIRECTORY + "/stallwatch.prom");

    service.waitUntil("the text file", () -> Files.exists(file) || !service.isAlive());
    assertThat(file).as("%s", service).content().contains("state=\"running\",} 1.0");
    service
        .sendSignal("TERM")
        .assertExitCode(Integer.parseInt(readUnitSetting("SuccessExitStatus")));
    assertThat(file).doesNotExist();
  }

  @Test
  void rejectsReadOnlyDirectoryWithAdvice() throws IOException {
    assertThat(startService("--textfile=/var/lib/stallwatch.prom").assertExitCode(1).getStderr())
        .contains("cannot write to /var/lib: Read-only file system", "ReadWritePaths");
  }

  @Test
  void passesSystemdAnalyzeVerify() throws IOException {
    ProcessRun verifyRun =
        createInstalledLaunch()
            .startCommand(TestEnvironment.findProgram("systemd-analyze"), "verify", UNIT_FILE);

    assertThat(verifyRun.assertExitCode(0).getStderr()).doesNotContain("stallwatch");
  }
}
