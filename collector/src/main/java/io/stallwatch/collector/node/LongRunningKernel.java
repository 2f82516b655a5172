package io.stallwatch.collector.node;

import io.stallwatch.analysis.stream.PendingLaunch;
import io.stallwatch.analysis.stream.PendingOperations;
import io.stallwatch.record.Snapshot;
import java.util.Comparator;
import java.util.Map;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * The kernel with the longest known running time in a process, such as a persistent kernel.
 *
 * @param startNanos the start time of the kernel, on the monotonic clock of the monitored process
 */
public record LongRunningKernel(String name, long startNanos) {
  static @Nullable LongRunningKernel fromSnapshot(Snapshot snapshot) {
    long nowNanos = snapshot.summary().heartbeatNanos();
    return new PendingOperations(snapshot)
        .resolveLaunches(null, Map.of()).stream()
            .filter(PendingLaunch::isRunning)
            .map(
                runningLaunch ->
                    new LongRunningKernel(
                        runningLaunch.formatShortName(), nowNanos - getElapsedNanos(runningLaunch)))
            .min(Comparator.comparingLong(LongRunningKernel::startNanos))
            .orElse(null);
  }

  private static long getElapsedNanos(PendingLaunch runningLaunch) {
    return (long) (Objects.requireNonNullElse(runningLaunch.pendingSeconds(), 0.0) * 1e9);
  }
}
