package io.stallwatch.collector.launcher;

import io.stallwatch.bootstrap.HelperJvm;
import io.stallwatch.jni.NativeCore;
import io.stallwatch.jni.NativeLibraryLoader;
import io.stallwatch.procfs.LinuxProcess;
import java.io.File;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Objects;
import java.util.Set;

/**
 * Replaces this JVM with a command by exec, if the jar was started without bin/stallwatch. The
 * JVM's changes to the process state are reverted where possible.
 */
public final class ProcessReplacer {
  private ProcessReplacer() {}

  /**
   * Restarts a JVM that was started as {@code java -jar} with the JVM flags of bin/stallwatch. The
   * default heap size depends on physical memory, so on a large node the JVM would allocate
   * gigabytes before its first garbage collection.
   */
  public static void restartWithSmallHeap() {
    try {
      Set<Integer> inheritedFds = listInheritedDescriptors();
      List<String> arguments = new ArrayList<>(LaunchEnvironment.readProcSelfList("cmdline"));
      if (arguments.get(1).equals("-jar")
          && Launcher.JVM_VARIABLES.stream().noneMatch(System.getenv()::containsKey)) {
        arguments.set(
            0, LaunchEnvironment.toByteString(System.getProperty("java.home") + "/bin/java"));
        arguments.addAll(1, HelperJvm.getJvmFlags());
        NativeLibraryLoader.loadLibrary(new File("/dev/shm"));
        execArguments(arguments, new LaunchEnvironment(), inheritedFds);
      }
    } catch (IOException e) {
      // The current JVM still works, but uses more memory.
    }
  }

  /**
   * Executes the last {@code argumentCount} arguments of this process as a command. Returns errno
   * if exec fails.
   */
  public static int execCommand(
      int argumentCount, LaunchEnvironment launchEnvironment, Set<Integer> inheritedFds)
      throws IOException {
    List<String> arguments = LaunchEnvironment.readProcSelfList("cmdline");
    return execArguments(
        arguments.subList(arguments.size() - argumentCount, arguments.size()),
        launchEnvironment,
        inheritedFds);
  }

  private static int execArguments(
      List<String> arguments, LaunchEnvironment launchEnvironment, Set<Integer> inheritedFds)
      throws IOException {
    int[] jvmFds =
        Arrays.stream(listDescriptorLinks())
            .mapToInt(link -> Integer.parseInt(link.getName()))
            .filter(fd -> !inheritedFds.contains(fd))
            .toArray();
    // The JVM's hsperfdata file would not be deleted after exec.
    new File(
            "/tmp/hsperfdata_"
                + System.getProperty("user.name")
                + "/"
                + ProcessHandle.current().pid())
        .delete();
    long blockedSignalMask =
        Long.parseUnsignedLong(
            new LinuxProcess(Path.of("/proc/self")).readStatusField("SigBlk"),
            16); // the main thread's mask
    return NativeCore.execCommand(
        LaunchEnvironment.joinNulTerminated(arguments),
        LaunchEnvironment.joinNulTerminated(launchEnvironment.mergeWithCurrentEnvironment()),
        jvmFds,
        blockedSignalMask);
  }

  /**
   * Returns the open file descriptors, except those of the JVM's files. Call it before opening any
   * file, so that the result contains only inherited descriptors.
   */
  public static Set<Integer> listInheritedDescriptors() throws IOException {
    String javaHome = new File(System.getProperty("java.home")).getCanonicalPath() + "/";
    String jarPath = NativeLibraryLoader.getAgentJar().getCanonicalPath();
    Set<Integer> inheritedFds = new HashSet<>();
    for (File link : listDescriptorLinks()) {
      String target = link.getCanonicalPath();
      if (link.exists()
          && !target.startsWith(javaHome)
          && !target.equals(jarPath)
          && !target.endsWith("stallwatch-agent.jar")) {
        inheritedFds.add(Integer.valueOf(link.getName()));
      }
    }
    return inheritedFds;
  }

  private static File[] listDescriptorLinks() {
    return Objects.requireNonNullElse(new File("/proc/self/fd").listFiles(), new File[0]);
  }
}
