package io.stallwatch.record;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;

/** Provides random access to the bytes of a flight record. */
public interface RecordSource {
  /**
   * Returns a buffer that contains exactly {@code length} bytes from {@code offset}, at its index
   * 0.
   */
  ByteBuffer readBytes(int offset, int length) throws IOException;

  static RecordSource createFrom(ByteBuffer record) {
    return (offset, length) -> {
      if (record.limit() - length < offset) {
        throw createTruncatedException();
      }
      return ByteBuffer.allocate(length).put(0, record, offset, length);
    };
  }

  /**
   * Reads the file without mapping it, so a concurrent truncation causes an exception instead of
   * SIGBUS.
   */
  static RecordSource createFrom(FileChannel record) {
    return (offset, length) -> {
      ByteBuffer bytes = ByteBuffer.allocate(length);
      while (bytes.hasRemaining()) {
        if (record.read(bytes, (long) offset + bytes.position()) < 0) {
          throw createTruncatedException();
        }
      }
      return bytes;
    };
  }

  private static RecordException createTruncatedException() {
    return new RecordException(RecordException.Reason.INCOMPLETE, "it is truncated");
  }
}
