package io.stallwatch.stacks;

import io.stallwatch.evidence.Frame;
import io.stallwatch.evidence.HostThread;
import io.stallwatch.evidence.HostThread.CpuUsage;
import io.stallwatch.evidence.HostThread.NativeWait;
import io.stallwatch.evidence.HostThread.ProcessInfo;
import io.stallwatch.evidence.HostThread.SamplingResult;
import io.stallwatch.evidence.SystemCall;
import io.stallwatch.procfs.ProcDirectory;
import io.stallwatch.procfs.ProcStat;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** The mutable sample of one thread, which each step of {@link ProcessSampler} extends. */
final class ThreadSample {
  private static final long NANOS_PER_TICK = 10_000_000;
  private static final double MIN_BUSY_CPU_FRACTION = 0.05;

  final int tid;
  final ProcDirectory directory;

  String name = "";
  CpuUsage usage = new CpuUsage('?', "", 0, false, 0);
  @Nullable SyscallState syscallState;
  @Nullable SystemCall systemCall;
  @Nullable StackCopy stackCopy;
  final List<StackCopy> stackSamples = new ArrayList<>();
  boolean isSpinning;
  List<Frame> pythonFrames = List.of();
  boolean holdsGil;
  @Nullable NativeWait nativeWait;

  private final long initialTimeNanos;
  private final long initialCpuNanos;
  private final @Nullable SyscallState initialSyscallState;
  private final long initialTimeSliceCount;

  ThreadSample(ProcDirectory process, int tid) {
    this.tid = tid;
    directory = process.getTaskDirectory(tid);
    initialSyscallState = readSyscallState();
    initialCpuNanos = readCpuNanos();
    initialTimeSliceCount = initialSyscallState == null ? 0 : directory.readSchedstatField(2);
    initialTimeNanos = System.nanoTime();
  }

  /**
   * Reads and stores the thread's current system call state. Returns null if the thread is running
   * or the state is unreadable.
   */
  @Nullable SyscallState readSyscallState() {
    syscallState = SyscallState.readFromProc(directory);
    return syscallState;
  }

  /**
   * Measures the thread's CPU usage since the initial sample. Returns false if the thread has
   * exited.
   */
  boolean measureCpuUsage() {
    String statText = directory.readFile("stat");
    ProcStat stat = ProcStat.parseText(statText);
    if (!stat.isAlive()) {
      return false;
    }
    name = statText.substring(statText.indexOf('(') + 1, statText.lastIndexOf(')'));
    double cpuFraction =
        Math.min(
            1,
            (double) (readCpuNanos() - initialCpuNanos) / (System.nanoTime() - initialTimeNanos));
    char state = stat.fields().get(0).charAt(0);
    String waitChannel = directory.readFile("wchan");
    boolean isBusy =
        cpuFraction >= MIN_BUSY_CPU_FRACTION || (state == 'R' && initialSyscallState == null);
    usage =
        new CpuUsage(
            state,
            waitChannel.equals("0") ? "" : waitChannel,
            Math.max(0, cpuFraction),
            isBusy,
            initialCpuNanos);
    readSyscallState();
    return true;
  }

  /**
   * Returns the bytes that the thread has transferred in read and write calls. Socket calls are not
   * counted.
   */
  long readTransferredBytes() {
    String bytesRead = directory.readField("io", "rchar");
    String bytesWritten = directory.readField("io", "wchar");
    return bytesRead.isEmpty() || bytesWritten.isEmpty()
        ? 0
        : Long.parseLong(bytesRead) + Long.parseLong(bytesWritten);
  }

  long readCpuNanos() {
    long nanos = directory.readSchedstatField(0);
    return nanos > 0
        ? nanos
        : directory.readStat().getCpuTicks(ProcStat.USER_TICKS_INDEX) * NANOS_PER_TICK;
  }

  /**
   * Returns true if the thread has been blocked in {@code currentState} since the initial sample,
   * with at most 4 time slices.
   */
  boolean hasRemainedBlocked(SyscallState currentState) {
    return initialSyscallState != null
        && initialSyscallState.getArgument(0) == currentState.getArgument(0)
        && initialSyscallState.stackPointer == currentState.stackPointer
        && directory.readSchedstatField(2) - initialTimeSliceCount <= 4;
  }

  long getStackPointer() {
    return stackCopy != null
        ? stackCopy.getStackPointer()
        : syscallState != null ? syscallState.stackPointer : 0;
  }

  HostThread toHostThread(ProcessInfo processInfo) {
    List<List<Frame>> stacks = stackSamples.stream().map(sample -> sample.frames).toList();
    return new HostThread(
        processInfo,
        tid,
        name,
        usage,
        systemCall,
        stackCopy == null ? List.of() : stackCopy.frames,
        pythonFrames,
        holdsGil,
        nativeWait,
        new SamplingResult(isSpinning, stacks));
  }
}
