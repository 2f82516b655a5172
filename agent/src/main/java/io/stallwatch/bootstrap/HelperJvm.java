package io.stallwatch.bootstrap;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.stallwatch.jni.NativeLibraryLoader;
import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.List;

/** Builds the command line of the JVMs that Stallwatch starts. */
public final class HelperJvm {
  private HelperJvm() {}

  /**
   * Returns the flags that limit the JVM's resource usage on a large node and under ulimit -v.
   * bin/stallwatch is compiled with the same flags.
   */
  public static List<String> getJvmFlags() {
    try {
      byte[] flagsLine =
          NativeLibraryLoader.readResource("io/stallwatch/bootstrap/small-jvm.flags");
      return List.of(new String(flagsLine, UTF_8).strip().split(" ", -1));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /**
   * Returns the command prefix that runs a class of {@code jar}, using the bundled runtime in the
   * jar's directory if present, else the runtime of this JVM.
   */
  public static List<String> buildCommand(File jar) {
    File bundledJava = new File(jar.getAbsoluteFile().getParentFile(), "runtime/bin/java");
    List<String> arguments = new ArrayList<>(getJvmFlags());
    arguments.add(
        0,
        bundledJava.canExecute()
            ? bundledJava.getPath()
            : System.getProperty("java.home") + "/bin/java");
    arguments.addAll(
        List.of(
            "--enable-native-access=ALL-UNNAMED",
            "-Djava.io.tmpdir=" + System.getProperty("java.io.tmpdir"),
            "-cp",
            jar.getPath()));
    return arguments;
  }
}
