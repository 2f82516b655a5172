package io.stallwatch.reporter;

import io.stallwatch.jvm.HeapUsage;
import io.stallwatch.jvm.JvmThreads;
import io.stallwatch.record.Layout.Group;
import io.stallwatch.record.RecordSource;
import io.stallwatch.record.Snapshot;
import io.stallwatch.record.Snapshot.CallRecord;
import io.stallwatch.record.Snapshot.GpuThread;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryPoolMXBean;
import java.lang.management.MemoryUsage;

/**
 * Prevents report creation from exhausting the heap of the monitored JVM or blocking its threads.
 * JCuda pins the arrays of a copy or launch, and the next garbage collection then blocks every
 * thread until that call returns.
 */
final class HeapBudget {
  /**
   * The first report allocates about 9 MB, plus one allocation buffer for each thread that creates
   * it.
   */
  private static final long REQUIRED_BYTES = 24 << 20;

  private static final long REPORT_BYTES_PER_THREAD = 64 << 10;

  /** Thrown when a read is aborted to preserve the remaining heap for the application. */
  static final class ExhaustedException extends IOException {
    private static final long serialVersionUID = 1;
  }

  private HeapBudget() {}

  /**
   * Wraps {@code recordSource} so that each read checks the heap budget first. Reading the record
   * of a busy process allocates several megabytes.
   */
  static RecordSource createBudgetedSource(RecordSource recordSource) {
    return (offset, length) -> {
      if (HeapUsage.getAvailableBytes() < length) {
        throw new ExhaustedException();
      }
      return recordSource.readBytes(offset, length);
    };
  }

  /**
   * Returns true if the heap budget covers a report's text and JSON in addition to the thread dump.
   */
  static boolean allowsReport() {
    return HeapUsage.getAvailableBytes()
        >= REQUIRED_BYTES + JvmThreads.getSystemGroup().activeCount() * REPORT_BYTES_PER_THREAD;
  }

  /**
   * Returns false if a thread dump could trigger a garbage collection that a pinned array would
   * block.
   */
  static boolean allowsDump(Snapshot snapshot) {
    for (GpuThread thread : snapshot.threads()) {
      CallRecord call = thread.currentCall();
      if (call != null
          && call.isJCudaCall()
          && (call.callType().group() == Group.COPY || call.callType().group() == Group.LAUNCH)) {
        return ModuleLayer.boot().findModule("java.management").isPresent()
            && EdenSpace.hasFreeCapacity();
      }
    }
    return true;
  }

  private static final class EdenSpace {
    static boolean hasFreeCapacity() {
      for (MemoryPoolMXBean pool : ManagementFactory.getMemoryPoolMXBeans()) {
        boolean pinsRegions = pool.getName().startsWith("G1") && Runtime.version().feature() >= 22;
        if (pool.getName().contains("Eden") && !pinsRegions) {
          MemoryUsage usage = pool.getUsage();
          return usage.getCommitted() - usage.getUsed() >= REQUIRED_BYTES;
        }
      }
      return true;
    }
  }
}
