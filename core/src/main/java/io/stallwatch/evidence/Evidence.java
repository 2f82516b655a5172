package io.stallwatch.evidence;

import io.stallwatch.evidence.HostThread.CpuUsage;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * The process state that is collected in addition to the flight record. Any component may be empty.
 *
 * @param hostThreads the job's threads, followed by those of its descendants
 * @param demangledNames C++ names, keyed by mangled symbol
 * @param missingEvidence the parts that could not be collected, with the reasons
 */
public record Evidence(
    List<JavaThread> javaThreads,
    List<HostThread> hostThreads,
    List<Mapping> mappings,
    Map<String, String> demangledNames,
    List<MissingEvidence> missingEvidence) {

  public static final Evidence EMPTY =
      new Evidence(List.of(), List.of(), List.of(), Map.of(), List.of());

  /** Returns the scheduler state and CPU usage of thread {@code tid}; null if not captured. */
  public @Nullable CpuUsage findUsage(int tid) {
    return hostThreads.stream()
        .filter(thread -> thread.tid() == tid)
        .map(HostThread::usage)
        .findFirst()
        .orElse(null);
  }

  /**
   * A platform or virtual thread.
   *
   * @param slot the thread's slot in the record, or {@code Layout.NONE}
   * @param isShutdownThread whether the thread is a shutdown hook or the exiting thread
   * @param isServiceThread whether the thread belongs to the JVM or Stallwatch, and runs no
   *     application code
   * @param tid the Linux thread id, or 0 if unknown
   * @param initialCpuNanos the thread's CPU time before the dump if it was runnable, else 0
   */
  public record JavaThread(
      long id,
      String name,
      boolean virtual,
      boolean isShutdownThread,
      int slot,
      Thread.State state,
      List<Frame> stack,
      @Nullable Blocker blocker,
      List<String> heldLocks,
      boolean isServiceThread,
      int tid,
      long initialCpuNanos) {}

  /**
   * The lock or thread on which a thread is blocked.
   *
   * @param ownerId the id of the thread that can end the wait, or -1
   * @param hasTimeout whether the wait has a timeout
   * @param isUnconditional whether only the owner can end the wait, and no timeout or interrupt can
   */
  public record Blocker(
      String lockName, long ownerId, boolean hasTimeout, boolean isUnconditional, Kind kind) {
    /**
     * The action of the owner that completes the wait: releasing a lock, terminating, or
     * initializing a class.
     */
    public enum Kind {
      LOCK,
      JOIN,
      CLASS_INITIALIZATION
    }

    /** Returns the description that follows "waits for" in a report. */
    public String formatDescription(String ownerName) {
      return kind == Kind.JOIN ? ownerName + " to exit" : lockName + ", held by " + ownerName;
    }
  }

  /** An executable memory mapping of the file {@code path}. */
  public record Mapping(long startAddress, long endAddress, String path) {}
}
