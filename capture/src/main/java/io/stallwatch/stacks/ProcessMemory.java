package io.stallwatch.stacks;

import io.stallwatch.procfs.ProcDirectory;
import java.io.Closeable;
import java.io.File;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import org.jspecify.annotations.Nullable;

/**
 * Reads the memory of a running process through /proc. An invalid address yields no bytes and
 * raises no signal.
 */
public final class ProcessMemory implements Closeable {
  private final @Nullable RandomAccessFile file;

  public ProcessMemory(ProcDirectory process) {
    file = openFile(new File(process.path(), "mem"));
  }

  private static @Nullable RandomAccessFile openFile(File path) {
    try {
      return new RandomAccessFile(path, "r");
    } catch (IOException e) {
      return null;
    }
  }

  /** Returns false if the caller lacks ptrace access to the process. */
  boolean isReadable() {
    return file != null;
  }

  /**
   * Reads up to {@code length} bytes at {@code address}. The limit of the returned buffer is the
   * number of bytes read.
   */
  public ByteBuffer readBytes(long address, int length) {
    byte[] bytes = new byte[length];
    return ByteBuffer.wrap(bytes, 0, fillArray(address, bytes)).order(ByteOrder.nativeOrder());
  }

  private int fillArray(long address, byte[] bytes) {
    if (file == null) {
      return 0;
    }
    try {
      file.seek(address);
      return Math.max(0, file.read(bytes));
    } catch (IOException e) {
      return 0;
    }
  }

  /** Returns the value at {@code address}, or 0 if the address is unreadable. */
  public long readLong(long address) {
    ByteBuffer bytes = readBytes(address, Long.BYTES);
    return bytes.limit() < Long.BYTES ? 0 : bytes.getLong();
  }

  /** Returns the value at {@code address}, or 0 if the address is unreadable. */
  public int readInt(long address) {
    ByteBuffer bytes = readBytes(address, Integer.BYTES);
    return bytes.limit() < Integer.BYTES ? 0 : bytes.getInt();
  }

  @Override
  public void close() throws IOException {
    if (file != null) {
      file.close();
    }
  }
}
