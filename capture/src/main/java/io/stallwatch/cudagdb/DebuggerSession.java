package io.stallwatch.cudagdb;

import io.stallwatch.procfs.ProcDirectory;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.stream.Stream;

/** A debugger that is attached to a job, and its termination in a state that the job survives. */
final class DebuggerSession {
  /** The time that the debugger gets to detach after SIGTERM. */
  static final Duration DETACH_TIMEOUT = Duration.ofSeconds(5);

  private static final Duration SIGNAL_TIMEOUT = Duration.ofSeconds(1);
  private static final long POLL_INTERVAL_MILLIS = 20;

  private final int pid;
  private final ProcDirectory jobDirectory;
  private final BreakpointRemover breakpointRemover;
  private final Process debugger;
  private boolean closed;

  /** Starts {@code command}, which attaches to process {@code pid}. */
  DebuggerSession(int pid, ProcessBuilder command) throws IOException {
    this.pid = pid;
    jobDirectory = ProcDirectory.fromPid(pid);
    breakpointRemover = new BreakpointRemover(jobDirectory);
    debugger = command.start();
  }

  Process getDebugger() {
    return debugger;
  }

  /**
   * Terminates the debugger and resumes the job. Returns false if the debugger must remain
   * attached.
   */
  synchronized boolean closeSession() {
    if (closed) {
      return true;
    }
    closed = true;
    try {
      // cuda-gdb can be a script whose child is the debugger.
      List<ProcessHandle> processes =
          Stream.concat(debugger.descendants(), Stream.of(debugger.toHandle())).toList();
      processes.forEach(ProcessHandle::destroy);
      boolean exited = waitForStates(processes, "ZX", DETACH_TIMEOUT);
      if (!exited && !killDebugger(processes)) {
        return false;
      }
      if (debugger.waitFor() != 0 || !exited) {
        breakpointRemover.removeBreakpoints(); // the debugger may not have cleaned up
        Thread.sleep(100); // lets a pending SIGSTOP from the debugger take effect
      }
      if (jobDirectory.readField("status", "State").startsWith("T")) {
        sendSignal("CONT", List.of((long) pid));
      }
    } catch (IOException | InterruptedException e) {
      System.err.println(
          "stallwatch: process "
              + pid
              + " may be left stopped; send it SIGCONT: "
              + e.getMessage());
    }
    return true;
  }

  /**
   * SIGKILL would leave the debugger's breakpoints in the job, which would die of SIGTRAP. So they
   * are removed first, with the debugger stopped. If that fails, or a thread has already trapped,
   * the debugger is resumed instead, to handle its SIGTERM. Returns true if it has exited.
   */
  private boolean killDebugger(List<ProcessHandle> processes)
      throws IOException, InterruptedException {
    List<Long> pids =
        processes.stream().filter(ProcessHandle::isAlive).map(ProcessHandle::pid).toList();
    sendSignal("STOP", pids);
    waitForStates(processes, "ZXT", SIGNAL_TIMEOUT);
    if (!tryRemoveBreakpoints()) {
      sendSignal("CONT", pids);
      return waitForStates(processes, "ZX", DETACH_TIMEOUT);
    }
    processes.forEach(ProcessHandle::destroyForcibly);
    return waitForStates(processes, "ZX", SIGNAL_TIMEOUT);
  }

  private boolean tryRemoveBreakpoints() throws InterruptedException {
    try {
      Set<Long> addresses = breakpointRemover.removeBreakpoints();
      Thread.sleep(POLL_INTERVAL_MILLIS); // a thread that has just trapped reaches its stop
      return !breakpointRemover.hasTrappedThread(addresses);
    } catch (IOException e) {
      return false;
    }
  }

  /** Waits until each process is gone or has one of {@code states}, as /proc abbreviates them. */
  private static boolean waitForStates(
      List<ProcessHandle> processes, String states, Duration timeout) throws InterruptedException {
    long deadline = System.nanoTime() + timeout.toNanos();
    for (ProcessHandle process : processes) {
      while (process.isAlive() && !hasState(process, states)) {
        if (System.nanoTime() - deadline > 0) {
          return false;
        }
        Thread.sleep(POLL_INTERVAL_MILLIS);
      }
    }
    return true;
  }

  private static boolean hasState(ProcessHandle process, String states) {
    String state = ProcDirectory.fromPid((int) process.pid()).readField("status", "State");
    return state.isEmpty() || states.indexOf(state.charAt(0)) >= 0;
  }

  private static void sendSignal(String name, List<Long> pids)
      throws IOException, InterruptedException {
    List<String> command = new ArrayList<>(List.of("/bin/sh", "-c", "kill -s $0 \"$@\"", name));
    pids.forEach(target -> command.add(target.toString()));
    new ProcessBuilder(command).start().waitFor();
  }
}
