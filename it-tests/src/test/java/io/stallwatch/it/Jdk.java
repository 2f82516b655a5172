package io.stallwatch.it;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.file.Path;
import java.util.Arrays;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/**
 * The JDKs that jobs run on. The property it.jdks lists their home directories, separated by
 * colons.
 */
public enum Jdk {
  JDK_8("1.8"),
  JDK_17("17"),
  JDK_25("25");

  private static final Map<Path, String> VERSIONS_BY_HOME = new ConcurrentHashMap<>();

  private final String version;

  Jdk(String version) {
    this.version = version;
  }

  public Path getHome() {
    Path home =
        Arrays.stream(System.getProperty("it.jdks").split(":", -1))
            .map(Path::of)
            .filter(this::matchesHome)
            .findFirst()
            .orElse(null);
    TestEnvironment.requireComponent(home != null, this + " in it.jdks");
    return home;
  }

  private boolean matchesHome(Path home) {
    return VERSIONS_BY_HOME.computeIfAbsent(home, Jdk::readVersion).contains("\"" + version);
  }

  private static String readVersion(Path home) {
    ProcessBuilder versionCommand =
        new ProcessBuilder(home.resolve("bin/java").toString(), "-fullversion");
    return ProcessRun.callUnchecked(
        () -> new String(versionCommand.start().getErrorStream().readAllBytes(), UTF_8));
  }

  public String getJavaPath() {
    return getHome().resolve("bin/java").toString();
  }
}
