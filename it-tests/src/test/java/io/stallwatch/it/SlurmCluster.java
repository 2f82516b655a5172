package io.stallwatch.it;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Supplier;

/** A real Slurm cluster on loopback, with the shipped health check and epilog. */
final class SlurmCluster {
  static final Duration LONG_TIMEOUT = Duration.ofMinutes(2);

  private final Path clusterDirectory;
  private final Supplier<LaunchBuilder> launchFactory;
  private final ProcessRun controller;

  /**
   * Starts a cluster of one node. The file "nvml" in {@code clusterDirectory} sets the state of the
   * simulated NVML.
   */
  SlurmCluster(Path clusterDirectory, Path recordDirectory, Supplier<LaunchBuilder> launchFactory)
      throws IOException {
    this(clusterDirectory, recordDirectory, launchFactory, 1);
  }

  /**
   * Starts {@code nodeCount} nodes. With several nodes, each uses a subdirectory of {@code
   * recordDirectory} that has the node's name.
   */
  SlurmCluster(
      Path clusterDirectory,
      Path recordDirectory,
      Supplier<LaunchBuilder> launchFactory,
      int nodeCount)
      throws IOException {
    this.clusterDirectory = clusterDirectory;
    this.launchFactory = launchFactory;
    Files.setPosixFilePermissions(clusterDirectory, PosixFilePermissions.fromString("rwxr-xr-x"));
    Files.writeString(clusterDirectory.resolve("nvml"), "fine");
    Files.setPosixFilePermissions(
        Files.writeString(clusterDirectory.resolve("key"), "a key for tests ".repeat(8)),
        PosixFilePermissions.fromString("rw-------"));
    for (String hook : new String[] {"health-check", "epilog"}) {
      String script =
          """
          #!/bin/sh
          export SLURM_CONF=%1$s/slurm.conf STALLWATCH_HOME=%2$s STALLWATCH_DIR=%3$s LD_LIBRARY_PATH=%4$s JAVA_HOME=%5$s
          export SIM_NVML="$(/bin/cat %1$s/nvml)"
          %2$s/examples/slurm/%6$s
          echo "$?" >>%1$s/%6$s.log
          """
              .formatted(
                  clusterDirectory,
                  TestEnvironment.INSTALL_DIRECTORY,
                  recordDirectory,
                  TestEnvironment.getStagedPath("nvml"),
                  Jdk.JDK_17.getHome(),
                  hook);
      Files.writeString(clusterDirectory.resolve(hook), script).toFile().setExecutable(true);
    }
    String hostname =
        ProcessRun.readFile(Path.of("/proc/sys/kernel/hostname")).strip().split("\\.", 2)[0];
    StringBuilder nodeLines = new StringBuilder();
    for (int nodeNumber = 1; nodeNumber <= nodeCount; nodeNumber++) {
      Files.createDirectories(clusterDirectory.resolve("tmp-n" + nodeNumber));
      nodeLines.append(
          "NodeName=n%d NodeHostname=%s NodeAddr=127.0.0.1 Port=%d CPUs=8 RealMemory=1000 Gres=gpu:2\n"
              .formatted(nodeNumber, hostname, HttpTestClient.findFreePort()));
    }
    // Slurm schedules these files as GPUs, and never opens them.
    Files.writeString(clusterDirectory.resolve("gpu0"), "");
    Files.writeString(clusterDirectory.resolve("gpu1"), "");
    Files.writeString(
        clusterDirectory.resolve("gres.conf"), "Name=gpu File=" + clusterDirectory + "/gpu[0-1]\n");
    if (nodeCount > 1) {
      String prolog =
          "#!/bin/sh\necho \"export STALLWATCH_DIR=" + recordDirectory + "/$SLURMD_NODENAME\"\n";
      Files.writeString(clusterDirectory.resolve("task-prolog"), prolog)
          .toFile()
          .setExecutable(true);
      nodeLines.append("TaskProlog=" + clusterDirectory + "/task-prolog\n");
    }
    Files.writeString(
        clusterDirectory.resolve("slurm.conf"),
        """
        ClusterName=test
        SlurmctldHost=%1$s(127.0.0.1)
        SlurmctldPort=%3$d
        CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
        SlurmUser=%5$s
        SlurmdUser=%5$s
        AuthInfo=socket=%2$s/munge,cred_expire=5
        StateSaveLocation=%2$s/state
        SlurmdSpoolDir=%2$s/spool-%%n
        SlurmctldPidFile=%2$s/slurmctld.pid
        SlurmdPidFile=%2$s/slurmd-%%n.pid
        TmpFS=%2$s/tmp-%%n
        ProctrackType=proctrack/linuxproc
        TaskPlugin=task/none
        MailProg=/bin/true
        GresTypes=gpu
        SelectType=select/cons_tres
        SelectTypeParameters=CR_CPU
        SlurmdParameters=config_overrides
        SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
        KillWait=5
        HealthCheckProgram=%2$s/health-check
        HealthCheckInterval=5
        Epilog=%2$s/epilog
        %4$s
        PartitionName=all Nodes=ALL Default=YES State=UP
        """
            .formatted(
                hostname,
                clusterDirectory,
                HttpTestClient.findFreePort(),
                nodeLines,
                System.getProperty("user.name")));
    createLaunch()
        .startCommand(
            TestEnvironment.findProgram("munged"),
            "--foreground",
            "--force",
            "--socket=" + clusterDirectory + "/munge",
            "--key-file=" + clusterDirectory + "/key",
            "--pid-file=" + clusterDirectory + "/munged.pid",
            "--seed-file=" + clusterDirectory + "/seed")
        .waitUntil("munge", () -> Files.exists(clusterDirectory.resolve("munge")));
    controller = createLaunch().startCommand(TestEnvironment.findProgram("slurmctld"), "-D", "-c");
    for (int nodeNumber = 1; nodeNumber <= nodeCount; nodeNumber++) {
      createLaunch()
          .startCommand(TestEnvironment.findProgram("slurmd"), "-D", "-N", "n" + nodeNumber);
    }
    waitUntil(
        "idle nodes", () -> runCommand("sinfo", "-h", "-o", "%T %D").equals("idle " + nodeCount));
  }

  LaunchBuilder createLaunch() {
    return launchFactory
        .get()
        .setEnv("SLURM_CONF", clusterDirectory.resolve("slurm.conf"))
        .setEnv("PATH", TestEnvironment.INSTALL_DIRECTORY + "/bin:" + System.getenv("PATH"))
        .setEnv("JAVA_HOME", Jdk.JDK_17.getHome());
  }

  String runCommand(Object... command) {
    ProcessRun run = createLaunch().startCommand(command);
    run.awaitExitCode();
    return run.getStdout().strip();
  }

  void waitUntil(String description, Supplier<Boolean> condition) {
    controller.waitUntil(
        description,
        LONG_TIMEOUT,
        () -> {
          Thread.sleep(250); // each poll starts a client process
          return condition.get();
        });
  }

  /** Returns the node's state and reason, as sinfo prints them. */
  String getNodeState() {
    return runCommand("sinfo", "-h", "-o", "%T %E");
  }

  String describeJob(String jobId) {
    return runCommand("scontrol", "show", "job", jobId);
  }

  /**
   * Submits the example batch script with {@code clusterDirectory} as working directory, and
   * returns the job ID.
   */
  String submitJob(LaunchBuilder launch, List<String> options, Object... command) {
    List<Object> arguments =
        new ArrayList<>(List.of("sbatch", "--parsable", "--chdir=" + clusterDirectory));
    arguments.addAll(options);
    arguments.add(TestEnvironment.INSTALL_DIRECTORY + "/examples/slurm/job.sbatch");
    arguments.addAll(List.of(command));
    return launch.startCommand(arguments.toArray()).assertExitCode(0).getStdout().strip();
  }

  /** Waits until job {@code jobId} reaches a final state, and returns its scontrol description. */
  String awaitJobTermination(String jobId) {
    waitUntil(
        "job " + jobId + " to terminate",
        () -> describeJob(jobId).matches("(?s).*JobState=(COMPLETED|FAILED|CANCELLED).*"));
    return describeJob(jobId);
  }

  String readOutput(String fileName) {
    return Files.exists(clusterDirectory.resolve(fileName))
        ? ProcessRun.readFile(clusterDirectory.resolve(fileName))
        : "";
  }

  long countSuccessfulRuns(String hook) {
    return Files.exists(clusterDirectory.resolve(hook + ".log"))
        ? ProcessRun.readFile(clusterDirectory.resolve(hook + ".log"))
            .lines()
            .filter("0"::equals)
            .count()
        : 0;
  }

  /**
   * Cancels all jobs and waits for them. Job steps are not children of the daemons, so they must
   * exit before the daemons are killed.
   */
  void cancelAllJobs() {
    runCommand("scancel", "--user=" + System.getProperty("user.name"));
    waitUntil("no job", () -> runCommand("squeue", "-h").isEmpty());
  }
}
