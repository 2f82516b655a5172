package io.stallwatch.stacks;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.stallwatch.jni.NativeCore;
import io.stallwatch.procfs.ProcDirectory;
import java.io.Closeable;
import java.io.File;
import java.io.IOException;

/**
 * An anonymous in-memory file (memfd) that is released when its process exits. Other processes of
 * the same user can open it through /proc.
 */
public final class MemoryFile implements Closeable {
  private static final String PID = ProcDirectory.SELF.readLink("");

  private final int descriptor;
  private final String name;

  public MemoryFile(String name) throws IOException {
    this.name = name;
    descriptor = NativeCore.openMemoryFile(name.getBytes(UTF_8));
    if (descriptor < 0) {
      throw new IOException("cannot create an in-memory file");
    }
  }

  public File getPath() {
    return new File("/proc/" + PID + "/fd/" + descriptor);
  }

  public static boolean matchesDescriptor(ProcDirectory process, int descriptor, String name) {
    return process.readLink("fd/" + descriptor).startsWith("/memfd:" + name + " ");
  }

  /**
   * Closes the descriptor only if it still refers to this file. The application may have closed it
   * and reused the number.
   */
  @Override
  public void close() {
    if (matchesDescriptor(ProcDirectory.SELF, descriptor, name)) {
      NativeCore.closeMemoryFile(descriptor);
    }
  }
}
