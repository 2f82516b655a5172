package io.stallwatch.jvm;

/**
 * Computes how much of this JVM's heap a report may use. An OutOfMemoryError could terminate the
 * job.
 */
public final class HeapUsage {
  /**
   * Reserved for concurrent application allocations, and for garbage collectors that allocate whole
   * regions.
   */
  private static final long RESERVED_BYTES = 2 << 20;

  private HeapUsage() {}

  /**
   * Returns half of the free heap above the reserve. Garbage counts as used, because a collection
   * may not reclaim it.
   */
  public static long getAvailableBytes() {
    Runtime runtime = Runtime.getRuntime();
    long freeBytes = runtime.maxMemory() - runtime.totalMemory() + runtime.freeMemory();
    return Math.max(0, freeBytes - Math.max(RESERVED_BYTES, runtime.maxMemory() / 100)) / 2;
  }
}
