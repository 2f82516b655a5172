package io.stallwatch.analysis.cause;

import io.stallwatch.analysis.deadlock.WaitGraph;
import io.stallwatch.analysis.deadlock.WaitGraph.Edge;
import io.stallwatch.analysis.deadlock.WaitGraph.EdgeKind;
import io.stallwatch.analysis.frames.CudaRules;
import io.stallwatch.analysis.frames.JdkRules;
import io.stallwatch.analysis.stream.PendingLaunch;
import io.stallwatch.analysis.stream.PendingOperations;
import io.stallwatch.analysis.thread.JobThread;
import io.stallwatch.analysis.thread.ThreadStateClassifier;
import io.stallwatch.evidence.Evidence;
import io.stallwatch.evidence.Evidence.JavaThread;
import io.stallwatch.evidence.Frame;
import io.stallwatch.record.Layout;
import io.stallwatch.record.Layout.Severity;
import io.stallwatch.record.ProcessSummary.Gpu;
import io.stallwatch.record.ProcessSummary.Incident;
import io.stallwatch.record.ProcessSummary.Result;
import io.stallwatch.record.Snapshot;
import io.stallwatch.record.Snapshot.Failure;
import io.stallwatch.record.Snapshot.GpuThread;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Finds the most likely cause of an incident. For each kind, the most specific evidence is tested
 * first.
 */
record CauseAnalyzer(
    Snapshot snapshot,
    Evidence evidence,
    PendingOperations pendingOperations,
    WaitGraph waitGraph,
    ThreadStateClassifier classifier,
    List<JobThread> relevantThreads,
    List<PendingLaunch> pendingLaunches,
    @Nullable String versionMismatch) {

  /** The error codes that code or calls from a toolkit newer than the driver can cause. */
  private static final Set<Integer> VERSION_MISMATCH_CODES =
      Set.of(3, 200, 218, 500, 801, 803, 804);

  /**
   * A failed call is considered the cause of an abort only if it precedes the abort by at most this
   * time.
   */
  private static final long ABORT_WINDOW_NANOS = 10_000_000_000L;

  Cause findCause(@Nullable Incident incident, @Nullable GpuThread thread) {
    if (incident == null) {
      Cause peerCause =
          relevantThreads.isEmpty() ? null : CollectiveMatcher.findCause(relevantThreads.get(0));
      return peerCause != null
          ? peerCause
          : new Cause(
              CauseId.NONE, "no incident was recorded", "see the last calls and launches below");
    }
    return switch (incident.kind()) {
      case STALL ->
          new StallCauseAnalyzer(
                  snapshot,
                  evidence,
                  pendingOperations,
                  waitGraph,
                  pendingLaunches,
                  versionMismatch)
              .findCause(incident, thread);
      case DEADLOCK -> analyzeDeadlock(incident);
      case HOST_HANG ->
          waitGraph.findDeadlock().isEmpty()
              ? new HostHangCauseAnalyzer(snapshot, classifier).findCause(relevantThreads)
              : analyzeDeadlock(incident);
      case FATAL -> analyzeFatalError(incident);
      case ABORT -> incident.signal() != null ? analyzeCrash(incident) : analyzeAbort(incident);
      case EXIT -> analyzeBlockedExit();
    };
  }

  private Cause analyzeDeadlock(Incident incident) {
    String text =
        waitGraph.findDeadlock().size() == 1
            ? "this thread is deadlocked on itself"
            : "these threads are deadlocked, each waiting for another";
    return new Cause(CauseId.DEADLOCK, text, getDeadlockAdvice(incident));
  }

  private String getDeadlockAdvice(Incident incident) {
    List<Edge> cycle = waitGraph.findDeadlock();
    List<EdgeKind> edgeKinds = cycle.stream().map(Edge::kind).toList();
    if (edgeKinds.contains(EdgeKind.INTERPRETER_LOCK)) {
      return "release the Python GIL around the blocking call, or do not run Python code in the callback";
    }
    if (edgeKinds.contains(EdgeKind.CLASS_INITIALIZATION)) {
      return "initialize these classes on one thread first, or do not block in their static initializers";
    }
    if (incident.threadSlot() != Layout.NONE) {
      return "release the lock before waiting for the GPU, or do not acquire it in the callback";
    }
    if (edgeKinds.contains(EdgeKind.JOIN) || edgeKinds.contains(EdgeKind.NATIVE_JOIN)) {
      return "do not join a thread that waits for the joining thread, or for a lock that the joining thread holds";
    }
    return cycle.size() == 1
        ? "unlock the mutex before this call, or make it recursive"
        : "acquire these locks in the same order on all threads";
  }

  private Cause analyzeFatalError(Incident incident) {
    Result error = incident.error();
    int errorCode = error == null ? 0 : error.code();
    Cause nonKernelCause =
        findNonKernelCause(errorCode, error != null && error.severity() == Severity.HARDWARE);
    if (nonKernelCause != null) {
      return nonKernelCause;
    }
    Cause kernelCause =
        analyzeKernelFault(errorCode, "; " + incident.callName() + " only reported it");
    // MPS reports a fault to every client of the GPU, without identifying the client that caused
    // it.
    return usesMps()
        ? new Cause(
            CauseId.SHARED_GPU_FAULT,
            "under MPS the kernel may belong to another client: " + kernelCause.text(),
            "run the job without MPS to check whether it causes the fault; if so, "
                + kernelCause.advice())
        : kernelCause;
  }

  /**
   * Also tests the environment, because drivers before CUDA 12.3 do not report MPS as a device
   * attribute.
   */
  private boolean usesMps() {
    return snapshot.summary().gpus().stream().anyMatch(gpu -> gpu.usesMps() != null)
        || snapshot.summary().identity().variables().containsKey("CUDA_MPS_PIPE_DIRECTORY");
  }

  private static @Nullable Cause findNonKernelCause(int errorCode, boolean isHardwareError) {
    return switch (errorCode) {
      case 226 ->
          new Cause(
              CauseId.CONTAINED_FAULT,
              "the GPU contained an error: a kernel's invalid access to a peer GPU's memory, or a hardware fault",
              "look for NVRM Xid lines in dmesg; if none reports a hardware fault, run compute-sanitizer to locate the access");
      case 810 ->
          new Cause(
              CauseId.MPS_TERMINATED,
              "the MPS server has terminated this client",
              "check the MPS server's log for the source of the request, and rerun the job");
      case 911 ->
          new Cause(
              CauseId.EXTERNAL_DEVICE,
              "a device outside CUDA signalled an error while CUDA waited for its data",
              "check that device and its driver");
      default ->
          isHardwareError
              ? new Cause(
                  CauseId.HARDWARE,
                  "a fault of the GPU or the node, not of the program",
                  "run the job on another node, and report this node to its administrator")
              : null;
    };
  }

  private Cause analyzeKernelFault(int errorCode, String reportingCallClause) {
    List<Boolean> pageableAccessValues =
        snapshot.summary().gpus().stream().map(Gpu::canAccessPageableMemory).distinct().toList();
    if (errorCode == 700
        && pageableAccessValues.size() == 1
        && Boolean.FALSE.equals(pageableAccessValues.get(0))) {
      return new Cause(
          CauseId.ILLEGAL_ADDRESS,
          "a kernel accessed an out-of-bounds address or host memory: this GPU cannot access pageable host memory"
              + reportingCallClause,
          "map or copy all host data that the kernel uses; run compute-sanitizer to locate the source line");
    }
    if (errorCode == 700) {
      String pageableAccessClause =
          pageableAccessValues.equals(List.of(true))
              ? " (this GPU can access pageable host memory)"
              : "";
      return new Cause(
          CauseId.ILLEGAL_ADDRESS,
          "a kernel accessed an out-of-bounds address" + pageableAccessClause + reportingCallClause,
          "run compute-sanitizer to locate the source line");
    }
    String description =
        switch (errorCode) {
          case 702 -> "a kernel exceeded the driver's execution timeout";
          case 710 -> "an assertion failed in a kernel";
          case 714 -> "a kernel overflowed or corrupted its stack";
          case 715 -> "a kernel executed an illegal instruction";
          case 716 -> "a kernel accessed a misaligned address";
          default -> "a kernel trapped or faulted";
        };
    return new Cause(
        CauseId.KERNEL_FAULT,
        description + reportingCallClause,
        errorCode == 710
            ? "see the assertion message earlier on stderr"
            : "run compute-sanitizer to locate the source line");
  }

  /**
   * The incident's message already names the signal, the library and the call; the stack supplies
   * the function.
   */
  private Cause analyzeCrash(Incident incident) {
    List<Frame> frames =
        relevantThreads.isEmpty() || relevantThreads.get(0).getTid() != incident.tid()
            ? List.of()
            : relevantThreads.get(0).getNativeStack();
    boolean isInDriver = !frames.isEmpty() && CudaRules.DRIVER.matchesFrame(frames.get(0));
    Incident fatalIncident = snapshot.summary().findFatalIncident();
    return new Cause(
        CauseId.CRASH,
        "host code crashed"
            + (frames.isEmpty() ? "" : " in " + frames.get(0).getLibraryFileName())
            + (fatalIncident == null
                ? ""
                : ", after " + fatalIncident.callName() + " had returned " + fatalIncident.error()),
        isInDriver
            ? "check that call's handles and pointers: one may have been destroyed, or belong to another context"
            : snapshot.summary().identity().runtime().isEmpty()
                ? "check for a use-after-free or a buffer overflow: see the core dump, or run under AddressSanitizer"
                : "see the hs_err file; look for memory that another thread or a shutdown hook has freed");
  }

  private Cause analyzeAbort(Incident incident) {
    Incident fatalIncident = snapshot.summary().findFatalIncident();
    if (fatalIncident != null) {
      return analyzeFatalError(fatalIncident);
    }
    Failure lastFailure = snapshot.lastFailure();
    boolean wasHandled =
        lastFailure != null
            && (incident.timeNanos() - lastFailure.timeNanos() > ABORT_WINDOW_NANOS
                || snapshot.summary().lastProgressNanos()
                    > lastFailure.timeNanos() + ABORT_WINDOW_NANOS / 20);
    Failure failure = wasHandled ? null : lastFailure;
    int errorCode = failure == null ? 0 : failure.result().code();
    List<Gpu> gpus = snapshot.summary().gpus();
    if (errorCode == 209) {
      return new Cause(
          CauseId.NO_CODE_FOR_GPU,
          "the program has no code for this GPU"
              + (gpus.isEmpty()
                  ? ""
                  : " (compute capability " + gpus.get(0).computeCapability() + ")"),
          "build for this GPU's architecture, or include PTX");
    }
    if (errorCode == 222
        || errorCode == 36
        || (versionMismatch != null && VERSION_MISMATCH_CODES.contains(errorCode))) {
      return new Cause(
          CauseId.TOOLKIT_MISMATCH,
          versionMismatch != null
              ? versionMismatch
              : "the toolkit is newer than the driver"
                  + (errorCode == 222 ? ", which cannot compile its PTX" : ""),
          CudaVersionChecker.REBUILD_ADVICE);
    }
    if (failure != null) {
      return new Cause(
          CauseId.FAILED_CALL,
          "the job may have aborted because "
              + failure.callName()
              + " returned "
              + failure.result(),
          errorCode == 500
              ? "check that the device code was linked in, and has that symbol"
              : "see that call's arguments");
    }
    return new Cause(
        CauseId.UNKNOWN,
        wasHandled
                || snapshot.summary().counters().errorCounts().values().stream()
                    .anyMatch(count -> count > 0)
            ? "unknown: the job continued after its last failed GPU call"
            : "unknown: no GPU call has failed",
        "see the job's error output, any hs_err file and the core dump");
  }

  private Cause analyzeBlockedExit() {
    String advice = "if the exit is only slow, raise exit-timeout";
    if (snapshot.summary().isJvmUnresponsive()) {
      return new Cause(
          CauseId.UNRESPONSIVE_EXIT,
          "the JVM is unresponsive or has shut down, and a native exit handler or a stalled call blocks the exit",
          advice);
    }
    List<String> hookNames =
        evidence.javaThreads().stream()
            .filter(
                thread ->
                    thread.isShutdownThread() && !JdkRules.SHUTDOWN.matchesAny(thread.stack()))
            .map(JavaThread::name)
            .limit(3)
            .toList();
    return hookNames.isEmpty()
        ? new Cause(
            CauseId.EXIT_HANDLER,
            "a native exit handler or destructor has not returned",
            "do not call exit() while holding a lock that a destructor acquires; " + advice)
        : new Cause(
            CauseId.SHUTDOWN_HOOK,
            "the shutdown hook \"" + String.join("\", \"", hookNames) + "\" has not returned",
            "see its stack; " + advice);
  }
}
