package io.stallwatch.it;

import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.io.File;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Stream;

/** Locates the staged artifacts, programs and GPU of the test machine. */
public final class TestEnvironment {
  public static final Path STAGE_DIRECTORY =
      Path.of(System.getProperty("it.stage")).toAbsolutePath();
  public static final Path AGENT_JAR = STAGE_DIRECTORY.resolve("stallwatch-agent.jar");

  /** An installation with the directory layout of the release archive. */
  public static final Path INSTALL_DIRECTORY = STAGE_DIRECTORY.resolve("install");

  /** If false, all jobs run on the simulated driver. */
  public static final boolean HAS_GPU =
      new File("/dev/nvidiactl").exists() && !Boolean.getBoolean("it.simulate");

  private static final boolean IS_CI = "true".equals(System.getenv("CI"));

  private TestEnvironment() {}

  /** Skips the test if {@code isPresent} is false, or fails the test if CI=true is also set. */
  public static void requireComponent(boolean isPresent, String description) {
    if (IS_CI && !isPresent) {
      throw new AssertionError("missing under CI=true: " + description);
    }
    assumeTrue(isPresent, "missing: " + description);
  }

  public static Path getStagedPath(String name) {
    requireComponent(Files.exists(STAGE_DIRECTORY.resolve(name)), name + " in the stage");
    return STAGE_DIRECTORY.resolve(name);
  }

  public static String findProgram(String name) {
    List<Path> matches =
        Stream.concat(Arrays.stream(System.getenv("PATH").split(":", -1)), Stream.of("/usr/sbin"))
            .map(directory -> Path.of(directory, name))
            .filter(Files::isExecutable)
            .toList();
    requireComponent(!matches.isEmpty(), name);
    return matches.get(0).toString();
  }
}
