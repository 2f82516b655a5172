package io.stallwatch.cudagdb;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.stallwatch.analysis.stream.PendingOperations;
import io.stallwatch.concurrent.DaemonThreads;
import io.stallwatch.evidence.GpuInspection;
import io.stallwatch.procfs.LinuxProcess;
import io.stallwatch.procfs.ProcDirectory;
import io.stallwatch.procfs.SearchPath;
import io.stallwatch.record.Layout;
import io.stallwatch.record.Snapshot;
import io.stallwatch.record.Snapshot.CallRecord;
import io.stallwatch.record.Snapshot.GpuThread;
import io.stallwatch.text.Text;
import java.io.File;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.jspecify.annotations.Nullable;

/**
 * Attaches cuda-gdb to a process, which is stopped during the inspection, and ensures that the
 * process resumes.
 */
public final class GpuInspector {
  public static final Duration DEFAULT_TIMEOUT = Duration.ofSeconds(45);

  private static final long BLOCKED_CALL_THRESHOLD_NANOS = 50_000_000;
  private static final int MAX_OUTPUT_BYTES = 4 << 20;

  /**
   * Host library symbols are not loaded, because that takes ten seconds with PyTorch. Signals are
   * passed to the job, because a JVM handles SIGSEGV in normal operation.
   */
  private static final List<String> GDB_SETTINGS =
      List.of(
          "set pagination off",
          "set width 0",
          "set confirm off",
          "set auto-load off",
          "set auto-solib-add off",
          "set debuginfod enabled off",
          "set print thread-events off",
          "set print frame-arguments none",
          "set filename-display basename",
          "handle all nostop noprint pass");

  private final int pid;
  private final ProcDirectory jobDirectory;

  private GpuInspector(int pid) {
    this.pid = pid;
    this.jobDirectory = ProcDirectory.fromPid(pid);
  }

  /**
   * Inspects the process with the cuda-gdb that the job's environment selects. Used by the helper,
   * whose own environment is empty.
   */
  public static GpuInspection inspectWithJobEnvironment(Snapshot snapshot)
      throws InterruptedException {
    Map<String, String> environment =
        ProcDirectory.fromPid(snapshot.summary().identity().pid()).readEnvironment();
    environment
        .keySet()
        .retainAll(List.of("PATH", "LD_LIBRARY_PATH", "CUDA_HOME", "HOME", "TMPDIR"));
    return inspectProcess(snapshot, environment, DEFAULT_TIMEOUT);
  }

  /**
   * Inspects the process of {@code snapshot}, which must not be the calling process. {@code
   * environment} is used to locate and run cuda-gdb.
   */
  public static GpuInspection inspectProcess(
      Snapshot snapshot, Map<String, String> environment, Duration timeout)
      throws InterruptedException {
    GpuInspector inspector = new GpuInspector(snapshot.summary().identity().pid());
    String preconditionError = inspector.checkPreconditions(snapshot);
    String toolkitDirectory = environment.getOrDefault("CUDA_HOME", "/usr/local/cuda") + "/bin";
    File gdb =
        SearchPath.findExecutable(
            "cuda-gdb", environment.getOrDefault("PATH", "") + ":" + toolkitDirectory);
    if (preconditionError != null) {
      return GpuInspection.createFailure(preconditionError);
    }
    if (gdb == null) {
      return GpuInspection.createFailure(
          "cuda-gdb is not on the PATH or in $CUDA_HOME/bin; it comes with the CUDA toolkit");
    }
    if (new PendingOperations(snapshot).resolveLaunches(null, Map.of()).isEmpty()) {
      return new GpuInspection(List.of(), null); // all recorded launches have completed
    }
    try {
      GpuInspection inspection = inspector.runDebugger(gdb, environment, timeout);
      return inspection.failureReason() == null
              && inspection.kernels().isEmpty()
              && hasPendingWork(snapshot)
          ? GpuInspection.createFailure(
              "cuda-gdb found no kernel, although work was pending: the work has completed or is not a kernel, or another process was using the GPU")
          : inspection;
    } catch (IOException | ExecutionException e) {
      return GpuInspection.createFailure("cuda-gdb could not be run: " + e.getMessage());
    }
  }

  private static boolean hasPendingWork(Snapshot snapshot) {
    return snapshot.streams().values().stream().anyMatch(stream -> stream.pendingMarker() != null);
  }

  private @Nullable String checkPreconditions(Snapshot snapshot) {
    if (LinuxProcess.fromIdentity(snapshot.summary().identity()) == null) {
      return "process "
          + pid
          + " has exited, belongs to another user, or is in another PID namespace";
    }
    if (snapshot.summary().findFatalIncident() != null) {
      return "a fatal error has destroyed its context, so none of its kernels is on the GPU";
    }
    if (!jobDirectory.readField("status", "TracerPid").equals("0")) {
      return "a debugger is already attached to it: process "
          + jobDirectory.readField("status", "TracerPid");
    }
    if (isStopped() || snapshot.summary().state() == Layout.State.SUSPENDED) {
      return "it is suspended, and attaching would resume it";
    }
    if (snapshot.summary().state() == Layout.State.EXITING) {
      return "it is exiting, and attaching now could crash it";
    }
    for (GpuThread thread : snapshot.threads()) {
      CallRecord call = thread.currentCall();
      if (call != null
          && holdsDriverLock(call)
          && snapshot.summary().heartbeatNanos() - call.startNanos()
              > BLOCKED_CALL_THRESHOLD_NANOS) {
        return "thread \""
            + thread.name()
            + "\" is blocked inside "
            + call.callType().name()
            + ", and attaching would keep the job stopped until that returns";
      }
    }
    return null;
  }

  /**
   * Returns true if {@code call} holds the driver lock, which cuda-gdb needs. Waits, copies and
   * frees release the lock while they block.
   */
  private static boolean holdsDriverLock(CallRecord call) {
    return call.callType().group() == Layout.Group.LAUNCH
        || call.callType().group() == Layout.Group.SETUP;
  }

  private boolean isStopped() {
    return jobDirectory.readField("status", "State").startsWith("T");
  }

  private GpuInspection runDebugger(File gdb, Map<String, String> environment, Duration timeout)
      throws IOException, ExecutionException, InterruptedException {
    List<String> arguments = new ArrayList<>(List.of(gdb.getPath(), "-q", "-nx", "-batch"));
    GDB_SETTINGS.forEach(setting -> arguments.addAll(List.of("-iex", setting)));
    arguments.addAll(List.of("-p", String.valueOf(pid)));
    CudaGdbOutputParser.buildCommands()
        .forEach(command -> arguments.addAll(List.of("-ex", command)));
    arguments.addAll(List.of("-ex", "detach"));
    ProcessBuilder builder =
        new ProcessBuilder(arguments)
            .redirectErrorStream(true)
            .redirectInput(new File("/dev/null"));
    builder.environment().clear();
    builder.environment().putAll(environment);
    builder.environment().put("LC_ALL", "C.UTF-8");

    DebuggerSession session = new DebuggerSession(pid, builder);
    Runtime.getRuntime().addShutdownHook(new Thread(session::closeSession, "stallwatch-release"));
    Process process = session.getDebugger();
    // DeadlineExecutor is unsuitable: if thread creation fails, it would read with no timeout
    // while the job is stopped.
    FutureTask<byte[]> output =
        DaemonThreads.startTask(
            () -> process.getInputStream().readNBytes(MAX_OUTPUT_BYTES), "stallwatch-inspect");

    try {
      String outputText = new String(output.get(timeout.toNanos(), TimeUnit.NANOSECONDS), UTF_8);
      process.waitFor(DebuggerSession.DETACH_TIMEOUT.toSeconds(), TimeUnit.SECONDS);
      return CudaGdbOutputParser.parseOutput(outputText);
    } catch (TimeoutException e) {
      String failure = "cuda-gdb timed out after " + Text.formatSeconds(timeout.toMillis() / 1e3);
      return GpuInspection.createFailure(
          session.closeSession()
              ? failure
              : failure
                  + "; it stays attached as process "
                  + process.pid()
                  + ", because SIGKILL could terminate the job with SIGTRAP; once it has exited, run kill -s CONT "
                  + pid);
    } finally {
      session.closeSession();
    }
  }
}
