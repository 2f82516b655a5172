package io.stallwatch.jvm;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.stallwatch.jni.NativeCore;
import io.stallwatch.procfs.ProcDirectory;
import io.stallwatch.stacks.ProcessMemory;
import java.io.Closeable;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.HashMap;
import java.util.Map;

/**
 * Reads this JVM's C++ structures, using the VMStructs table that HotSpot exports for debuggers.
 * All reads use /proc, so a freed structure or another JVM implementation causes missing data and
 * no crash.
 */
final class HotSpotReader implements Closeable {
  /** The owner value for a class name that several class loaders are initializing. */
  static final long MULTIPLE_OWNERS = -1;

  private static final int MAX_CLASS_COUNT = 1_000_000;
  private static final long OS_THREAD_OFFSET =
      Math.max(findField("JavaThread", "_osthread"), findField("Thread", "_osthread"));
  private static final long TID_OFFSET = findField("OSThread", "_thread_id");

  private final ProcessMemory memory = new ProcessMemory(ProcDirectory.SELF);

  private static long findField(String typeName, String fieldName) {
    return NativeCore.findHotSpotField(typeName.getBytes(UTF_8), fieldName.getBytes(UTF_8));
  }

  /** Returns the Linux thread id of platform thread {@code thread}, or 0 if unknown. */
  int readTid(Thread thread) {
    long address = JdkInternals.getThreadAddress(thread);
    return address == 0 || OS_THREAD_OFFSET < 0 || TID_OFFSET < 0
        ? 0
        : memory.readInt(memory.readLong(address + OS_THREAD_OFFSET) + TID_OFFSET);
  }

  /**
   * Returns the address of the initializing thread for each class that is being initialized, keyed
   * by class name.
   */
  Map<String, Long> readInitializingClasses() {
    long[] fieldOffsets = {
      findField("ClassLoaderDataGraph", "_head"),
      findField("ClassLoaderData", "_next"),
      findField("ClassLoaderData", "_klasses"),
      findField("Klass", "_next_link"),
      findField("Klass", "_layout_helper"),
      findField("InstanceKlass", "_init_thread")
    };
    Map<String, Long> owners = new HashMap<>();
    for (long fieldOffset : fieldOffsets) {
      if (fieldOffset < 0) {
        return owners;
      }
    }
    int nextClassOffset = (int) fieldOffsets[3];
    int layoutOffset = (int) fieldOffsets[4];
    int initThreadOffset = (int) fieldOffsets[5];
    int length = Math.max(initThreadOffset, Math.max(nextClassOffset, layoutOffset)) + Long.BYTES;
    int remainingCount = MAX_CLASS_COUNT;
    for (long loaderAddress = memory.readLong(fieldOffsets[0]);
        loaderAddress != 0 && remainingCount-- > 0;
        loaderAddress = memory.readLong(loaderAddress + fieldOffsets[1])) {
      for (long classAddress = memory.readLong(loaderAddress + fieldOffsets[2]);
          classAddress != 0 && remainingCount-- > 0; ) {
        ByteBuffer klass = memory.readBytes(classAddress, length);
        boolean isArray = klass.limit() < length || klass.getInt(layoutOffset) <= 0;
        if (!isArray && klass.getLong(initThreadOffset) != 0) {
          owners.merge(
              readClassName(classAddress),
              klass.getLong(initThreadOffset),
              (firstOwner, secondOwner) -> MULTIPLE_OWNERS);
        }
        classAddress = memory.readLong(classAddress + nextClassOffset);
      }
    }
    return owners;
  }

  private String readClassName(long classAddress) {
    long symbolAddress = memory.readLong(classAddress + findField("Klass", "_name"));
    int length = memory.readInt(symbolAddress + findField("Symbol", "_length")) & 0xffff;
    ByteBuffer name = memory.readBytes(symbolAddress + findField("Symbol", "_body"), length);
    return UTF_8.decode(name).toString().replace('/', '.');
  }

  @Override
  public void close() throws IOException {
    memory.close();
  }
}
