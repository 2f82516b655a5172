package io.stallwatch.reporter;

import io.stallwatch.analysis.deadlock.WaitGraph.Edge;
import io.stallwatch.record.RecordWriter;
import io.stallwatch.record.Snapshot;
import io.stallwatch.record.Snapshot.CallRecord;
import io.stallwatch.record.Snapshot.GpuThread;
import io.stallwatch.text.Text;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;

/** The deadlock confirmation steps that the in-process reporter and the helper share. */
final class DeadlockValidator {
  private DeadlockValidator() {}

  /**
   * Returns a snapshot of the threads that have the same call and callback in {@code before} and
   * {@code after}, and whose current call, if any, started before {@code cutoffNanos}.
   */
  static Snapshot retainUnchangedThreads(Snapshot before, Snapshot after, long cutoffNanos) {
    List<GpuThread> threads = new ArrayList<>();
    for (GpuThread thread : before.threads()) {
      GpuThread threadAfter = after.threads().get(thread.slot());
      CallRecord call = thread.currentCall();
      if (threadAfter.sequence() == thread.sequence()
          && Objects.equals(threadAfter.callback(), thread.callback())
          && (call == null || call.startNanos() < cutoffNanos)) {
        threads.add(thread);
      }
    }
    return new Snapshot(
        before.summary(),
        threads,
        before.streams(),
        before.contexts(),
        null,
        List.of(),
        before.collectives(),
        before.isLaunchBlocking());
  }

  static void recordDeadlock(List<Edge> cycle, RecordWriter recordWriter) {
    String firstEdgeText =
        Text.escapeControlCharacters(Text.truncateText(cycle.get(0).description(), 300));
    recordWriter.storeDeadlock(
        cycle.get(0).waiterSlot(),
        cycle.size() == 1
            ? firstEdgeText
            : firstEdgeText + ", in a cycle of " + cycle.size() + " threads");
  }
}
