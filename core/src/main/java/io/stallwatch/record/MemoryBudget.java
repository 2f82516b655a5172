package io.stallwatch.record;

import io.stallwatch.record.RecordException.Reason;

/**
 * Limits the heap that one read of one record retains. The budget covers every object whose size
 * the record controls: tables, kernel names and the kernel lists of graphs. The constants in {@link
 * Layout} bound all other objects.
 */
final class MemoryBudget {
  /**
   * The budget. It exceeds the needs of a valid record with every thread slot, stream and name in
   * use.
   */
  static final int MAX_BYTES = 16 << 20;

  /** The object headers, boxed key and map entry of one cached value. */
  static final int CACHE_ENTRY_BYTES = 128;

  private long usedBytes;

  /** Throws a {@link Reason#CORRUPT} exception if the total exceeds {@link #MAX_BYTES}. */
  void reserveBytes(long byteCount) throws RecordException {
    usedBytes += byteCount;
    if (usedBytes > MAX_BYTES) {
      throw new RecordException(
          Reason.CORRUPT,
          "it is corrupt: its tables and names exceed the limit of " + (MAX_BYTES >> 20) + " MiB");
    }
  }

  void reserveCacheEntry(long payloadBytes) throws RecordException {
    reserveBytes(CACHE_ENTRY_BYTES + payloadBytes);
  }
}
