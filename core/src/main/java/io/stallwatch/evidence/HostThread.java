package io.stallwatch.evidence;

import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * A thread's state from /proc and the external stack tools. Stacks list the innermost frame first.
 *
 * @param systemCall the system call in which the thread is blocked, or null
 * @param holdsGil whether the thread holds Python's global interpreter lock
 */
public record HostThread(
    ProcessInfo process,
    int tid,
    String name,
    CpuUsage usage,
    @Nullable SystemCall systemCall,
    List<Frame> nativeFrames,
    List<Frame> pythonFrames,
    boolean holdsGil,
    @Nullable NativeWait nativeWait,
    SamplingResult samplingResult) {

  /**
   * The process that a thread belongs to.
   *
   * @param isDescendant whether the process is a descendant of the job
   * @param isMonitored whether the process has its own watchdog
   * @param hasShortLivedChildren whether the process uses CPU time in short-lived threads or child
   *     processes
   */
  public record ProcessInfo(
      int pid,
      String programName,
      boolean isDescendant,
      boolean isMonitored,
      boolean hasShortLivedChildren) {}

  /**
   * A thread's CPU usage during the sampling interval.
   *
   * @param state the state letter from /proc
   * @param cpuFraction the used fraction of one core
   * @param isBusy whether the thread used more CPU than a polling or heartbeat thread, or was
   *     continuously runnable
   * @param initialCpuNanos the thread's CPU time at the start of the interval
   */
  public record CpuUsage(
      char state, String waitChannel, double cpuFraction, boolean isBusy, long initialCpuNanos) {}

  /**
   * A wait without a timeout that only thread {@code ownerTid} can end.
   *
   * @param mutexAddress the address of the mutex, or 0 for a join
   */
  public record NativeWait(int ownerTid, long mutexAddress) {}

  /**
   * The result of sampling a busy thread's registers.
   *
   * @param isSpinning whether the thread only repeats earlier register values or waits
   * @param sampledStacks the native stacks of some of the samples
   */
  public record SamplingResult(boolean isSpinning, List<List<Frame>> sampledStacks) {}

  public boolean isMainThread() {
    return tid == process.pid();
  }
}
