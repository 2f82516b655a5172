package io.stallwatch.it;

import java.nio.file.Path;

/**
 * Configures launches with the namespaces, paths and capabilities that the shipped examples assume.
 */
final class Namespaces {
  static final boolean IS_ROOT = System.getProperty("user.name").equals("root");

  private Namespaces() {}

  static void requireRoot() {
    TestEnvironment.requireComponent(IS_ROOT, "root, for namespaces and other users' files");
  }

  /** Runs {@code launch} in a new mount namespace, after {@code script} has created the mounts. */
  static LaunchBuilder applyMounts(LaunchBuilder launch, String script) {
    requireRoot();
    return launch
        .addWrapper("unshare", "--mount")
        .addShellWrapper("set -e; " + script + "; exec \"$@\"");
  }

  /**
   * Mounts the installation at /opt/stallwatch and {@code recordDirectory} at /run/stallwatch. No
   * environment variable names either path.
   */
  static LaunchBuilder mountInstallation(LaunchBuilder launch, Path recordDirectory) {
    String script =
        """
        exec 7<%s 8<%s
        mkdir -p overlay; mount -t tmpfs none overlay; mkdir overlay/stallwatch
        mount -t overlay none -o lowerdir=overlay:/opt /opt
        mount -t tmpfs none /run; mkdir /run/stallwatch
        mount -c --bind /proc/self/fd/7 /opt/stallwatch; mount -c --bind /proc/self/fd/8 /run/stallwatch
        exec 7<&- 8<&-; unset STALLWATCH_DIR\
        """;
    return applyMounts(
        launch.setEnv("JAVA_HOME", Jdk.JDK_17.getHome()),
        script.formatted(TestEnvironment.INSTALL_DIRECTORY, recordDirectory));
  }

  /** Runs {@code launch} as PID 1 of a new PID namespace, as in a container. */
  static LaunchBuilder unsharePidNamespace(LaunchBuilder launch) {
    requireRoot();
    return launch.addWrapper("unshare", "--pid", "--fork", "--mount-proc", "--kill-child");
  }

  /** Runs {@code launch} as root with only {@code capabilities}, such as "+dac_read_search". */
  static LaunchBuilder restrictCapabilities(LaunchBuilder launch, String capabilities) {
    return launch.addWrapper(
        "setpriv", "--no-new-privs", "--inh-caps=-all", "--bounding-set=-all," + capabilities);
  }
}
