package io.stallwatch.collector.node;

import io.stallwatch.record.ProcessSummary.Incident;
import io.stallwatch.record.Snapshot;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * Caches the diagnosis and the long-running kernel of each process, by state and incident.
 * Computing them reads the whole record, which is too slow for every scan, and a cause text that
 * changed between scans would create a new time series each time.
 */
final class DiagnosisCache {
  private static final long LONG_KERNEL_THRESHOLD_NANOS = 2_000_000_000;

  private record CacheKey(
      Path recordPath, String process, String state, @Nullable Incident incident) {
    CacheKey(MonitoredProcess process) {
      this(
          process.recordPath(),
          process.getUniqueId(),
          process.state(),
          process.findPrimaryIncident());
    }
  }

  /** The result of reading the whole record at the watchdog heartbeat {@code heartbeatNanos}. */
  private record CacheEntry(
      @Nullable DiagnosisSummary diagnosis,
      @Nullable LongRunningKernel longRunningKernel,
      long heartbeatNanos) {}

  private final Map<CacheKey, CacheEntry> entries = new ConcurrentHashMap<>();

  MonitoredProcess attachDiagnosis(MonitoredProcess process, RecordFile recordFile)
      throws IOException {
    long oldestOperationAgeNanos = process.isAlive() ? recordFile.readOldestOperationAgeNanos() : 0;
    boolean hasLongOperation = oldestOperationAgeNanos >= LONG_KERNEL_THRESHOLD_NANOS;
    if (!process.isUnhealthy() && !hasLongOperation) {
      return process;
    }
    CacheKey key = new CacheKey(process);
    long nowNanos = process.summary().heartbeatNanos();
    CacheEntry entry = entries.get(key);
    // If the oldest pending operation was still recent when the entry was cached, the entry may
    // name a different kernel.
    if (entry == null
        || (hasLongOperation
            && oldestOperationAgeNanos
                < nowNanos - entry.heartbeatNanos() + LONG_KERNEL_THRESHOLD_NANOS / 2)) {
      Snapshot snapshot = recordFile.readSnapshot();
      DiagnosisSummary diagnosis =
          entry != null
              ? entry.diagnosis()
              : process.isUnhealthy() ? DiagnosisSummary.fromSnapshot(process, snapshot) : null;
      entry = new CacheEntry(diagnosis, LongRunningKernel.fromSnapshot(snapshot), nowNanos);
      entries.put(key, entry);
    }
    return process.withDiagnosis(
        entry.diagnosis(), hasLongOperation ? entry.longRunningKernel() : null);
  }

  void retainProcesses(List<MonitoredProcess> processes) {
    entries.keySet().retainAll(processes.stream().map(CacheKey::new).collect(Collectors.toSet()));
  }
}
