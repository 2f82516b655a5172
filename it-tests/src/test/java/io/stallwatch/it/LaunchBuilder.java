package io.stallwatch.it;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.Consumer;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * Configures and starts one process, in a separate directory that receives its output, records and
 * reports.
 */
public final class LaunchBuilder {
  private final Path directory;
  private final boolean usesSimulatedDriver;
  private final Consumer<ProcessRun> startListener;
  private final List<String> wrapperCommand = new ArrayList<>();
  private final List<String> jvmFlags = new ArrayList<>();
  private final List<String> libraryDirectories = new ArrayList<>(List.of("native"));
  private final Map<String, String> environment = new TreeMap<>();
  private Jdk jdk = Jdk.JDK_17;

  public LaunchBuilder(
      Path directory, boolean usesSimulatedDriver, Consumer<ProcessRun> startListener) {
    this.directory = directory;
    this.usesSimulatedDriver = usesSimulatedDriver;
    this.startListener = startListener;
    environment.put("STALLWATCH_DIR", directory.resolve("records").toString());
    try {
      Files.createDirectories(directory);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  public Path getDirectory() {
    return directory;
  }

  public LaunchBuilder setJdk(Jdk jdk) {
    this.jdk = jdk;
    return this;
  }

  public LaunchBuilder addAgent(String options) {
    return addJvmFlags(
        "-javaagent:" + TestEnvironment.AGENT_JAR + (options.isEmpty() ? "" : "=" + options));
  }

  public LaunchBuilder addJvmFlags(String... jvmFlags) {
    this.jvmFlags.addAll(List.of(jvmFlags));
    return this;
  }

  public LaunchBuilder setEnv(String name, Object value) {
    environment.put(name, value.toString());
    return this;
  }

  /** Adds the stage subdirectory {@code name} to LD_LIBRARY_PATH. */
  public LaunchBuilder addLibraryDirectory(String name) {
    libraryDirectories.add(name);
    return this;
  }

  /** Prefixes the command with {@code arguments}, such as {@code unshare -p}. */
  public LaunchBuilder addWrapper(String... arguments) {
    wrapperCommand.addAll(List.of(arguments));
    return this;
  }

  /**
   * Starts the command from the shell script {@code script}, which receives the command as {@code
   * "$@"}.
   */
  public LaunchBuilder addShellWrapper(String script) {
    return addWrapper("bash", "-c", script, "bash");
  }

  /**
   * Returns the JVM command line for {@code jobArguments}: the class and method name of a test job,
   * followed by the method's arguments.
   */
  public List<String> buildJobCommand(Object... jobArguments) {
    List<String> command =
        new ArrayList<>(List.of(jdk.getJavaPath(), "-XX:-UsePerfData", "-XX:TieredStopAtLevel=1"));
    if (jdk == Jdk.JDK_25) {
      command.add("--enable-native-access=ALL-UNNAMED");
    }
    command.addAll(jvmFlags);
    command.addAll(
        List.of("-cp", TestEnvironment.STAGE_DIRECTORY + "/jobs/*", "io.stallwatch.jobs.Main"));
    Stream.of(jobArguments).forEach(argument -> command.add(argument.toString()));
    return command;
  }

  public ProcessRun startJob(Object... jobArguments) {
    return startCommand(buildJobCommand(jobArguments).toArray());
  }

  /** Starts the installed stallwatch command with {@code arguments}. */
  public ProcessRun startStallwatch(Object... arguments) {
    return setEnv("JAVA_HOME", jdk.getHome())
        .addWrapper(TestEnvironment.INSTALL_DIRECTORY.resolve("bin/stallwatch").toString())
        .startCommand(arguments);
  }

  /**
   * Starts {@code command} under {@code stallwatch run}. {@code options} has the agent's syntax:
   * "a=1s,b=off".
   */
  public ProcessRun startMonitored(String options, Object... command) {
    Stream<String> runFlags =
        Stream.of(options.split(",", -1))
            .filter(option -> !option.isEmpty())
            .map(option -> "--" + option);
    return startStallwatch(
        Stream.of(Stream.of("run"), runFlags, Stream.of("--"), Stream.of(command))
            .flatMap(arguments -> arguments)
            .toArray());
  }

  /**
   * Starts the stallwatch command from a copy of its jar, with no JVM flags and no other installed
   * files.
   */
  public ProcessRun startStallwatchJar(Object... arguments) {
    Path jar =
        ProcessRun.callUnchecked(
            () ->
                Files.copy(
                    TestEnvironment.INSTALL_DIRECTORY.resolve("lib/stallwatch.jar"),
                    directory.resolve("stallwatch.jar")));
    return addWrapper(jdk.getJavaPath(), "-jar", jar.toString()).startCommand(arguments);
  }

  public ProcessRun startCommand(Object... arguments) {
    // A background job of a shell ignores SIGINT, and the command would inherit that disposition.
    List<String> command = new ArrayList<>(List.of("env", "--default-signal=INT"));
    command.addAll(wrapperCommand);
    Stream.of(arguments).forEach(argument -> command.add(argument.toString()));
    ProcessBuilder builder = new ProcessBuilder(command).directory(directory.toFile());
    Map<String, String> variables = builder.environment();
    variables
        .keySet()
        .removeIf(name -> name.matches("(_?STALLWATCH|SLURM|SIM)_.*|JAVA_TOOL_OPTIONS"));
    String libraryPath =
        Stream.concat(
                usesSimulatedDriver ? Stream.of("sim") : Stream.empty(),
                libraryDirectories.stream())
            .map(name -> TestEnvironment.STAGE_DIRECTORY.resolve(name).toString())
            .collect(Collectors.joining(":"));
    variables.merge(
        "LD_LIBRARY_PATH",
        libraryPath,
        (inheritedPath, stagedPath) -> stagedPath + ":" + inheritedPath);
    variables.put("LC_ALL", "C.UTF-8");
    variables.put("KERNELS_PTX", TestEnvironment.STAGE_DIRECTORY.resolve("kernels.ptx").toString());
    variables.putAll(environment);
    ProcessRun run = new ProcessRun(builder, directory);
    startListener.accept(run);
    return run;
  }
}
