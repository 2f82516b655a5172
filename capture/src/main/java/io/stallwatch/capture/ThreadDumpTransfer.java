package io.stallwatch.capture;

import io.stallwatch.evidence.Evidence.Blocker;
import io.stallwatch.evidence.Evidence.JavaThread;
import io.stallwatch.evidence.Frame;
import io.stallwatch.procfs.LinuxProcess;
import io.stallwatch.stacks.MemoryFile;
import io.stallwatch.text.Text;
import java.io.BufferedInputStream;
import java.io.BufferedOutputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.File;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * A Java thread dump that the job's JVM transfers to the helper, which cannot take one. The dump is
 * stored in an in-memory file, which the helper finds by name among the job's file descriptors.
 *
 * @param dumpTimeNanos the monotonic time immediately before the dump
 */
public record ThreadDumpTransfer(long dumpTimeNanos, List<JavaThread> threads) {
  private static final String FILE_NAME = "stallwatch-java-threads";

  /** An older dump was published for an earlier helper, and is ignored. */
  private static final long MAX_AGE_NANOS = 15_000_000_000L;

  /** writeUTF accepts at most 65,535 bytes. */
  private static final int MAX_STRING_LENGTH = 16_000;

  private static @Nullable MemoryFile publishedFile;

  /**
   * Writes the dump to a new file, so that a helper that is reading the previous file is
   * unaffected.
   */
  public void publishDump() throws IOException {
    discardDump();
    MemoryFile file = new MemoryFile(FILE_NAME);
    setPublishedFile(file);
    try (var output =
        new DataOutputStream(new BufferedOutputStream(new FileOutputStream(file.getPath())))) {
      output.writeLong(dumpTimeNanos);
      output.writeInt(threads.size());
      for (JavaThread thread : threads) {
        writeValue(output, thread);
      }
    }
  }

  private static void setPublishedFile(MemoryFile file) {
    publishedFile = file;
  }

  public static void discardDump() {
    if (publishedFile != null) {
      publishedFile.close();
      publishedFile = null;
    }
  }

  /**
   * Returns the dump that {@code process} published, or null if it is absent, incomplete or stale.
   */
  public static @Nullable ThreadDumpTransfer readDump(LinuxProcess process) {
    for (int descriptor : process.directory.listNumericEntries("fd")) {
      if (MemoryFile.matchesDescriptor(process.directory, descriptor, FILE_NAME)) {
        File file = new File(process.directory.path(), "fd/" + descriptor);
        try (var input = new DataInputStream(new BufferedInputStream(new FileInputStream(file)))) {
          long dumpTimeNanos = input.readLong();
          Map<String, String> stringPool = new HashMap<>();
          List<JavaThread> threads = new ArrayList<>();
          for (int remainingCount = input.readInt(); remainingCount > 0; remainingCount--) {
            threads.add(readThread(input, stringPool));
          }
          return System.nanoTime() - dumpTimeNanos < MAX_AGE_NANOS
              ? new ThreadDumpTransfer(dumpTimeNanos, threads)
              : null;
        } catch (IOException e) {
          return null; // the dump is incomplete; the JVM will request another helper
        }
      }
    }
    return null;
  }

  private static void writeValue(DataOutputStream output, JavaThread thread) throws IOException {
    output.writeLong(thread.id());
    output.writeUTF(Text.truncateText(thread.name(), MAX_STRING_LENGTH));
    output.writeBoolean(thread.virtual());
    output.writeBoolean(thread.isShutdownThread());
    output.writeInt(thread.slot());
    output.writeUTF(thread.state().name());
    output.writeInt(thread.stack().size());
    for (Frame frame : thread.stack()) {
      writeValue(output, List.of(frame.module(), frame.function(), frame.file()));
      output.writeInt(frame.line());
    }
    Blocker blocker = thread.blocker();
    output.writeBoolean(blocker != null);
    if (blocker != null) {
      output.writeUTF(Text.truncateText(blocker.lockName(), MAX_STRING_LENGTH));
      output.writeLong(blocker.ownerId());
      output.writeBoolean(blocker.hasTimeout());
      output.writeBoolean(blocker.isUnconditional());
      output.writeUTF(blocker.kind().name());
    }
    writeValue(output, thread.heldLocks());
    output.writeBoolean(thread.isServiceThread());
    output.writeInt(thread.tid());
    output.writeLong(thread.initialCpuNanos());
  }

  private static JavaThread readThread(DataInputStream input, Map<String, String> stringPool)
      throws IOException {
    return new JavaThread(
        input.readLong(),
        input.readUTF(),
        input.readBoolean(),
        input.readBoolean(),
        input.readInt(),
        Thread.State.valueOf(input.readUTF()),
        readFrames(input, stringPool),
        input.readBoolean()
            ? new Blocker(
                input.readUTF(),
                input.readLong(),
                input.readBoolean(),
                input.readBoolean(),
                Blocker.Kind.valueOf(input.readUTF()))
            : null,
        readStrings(input, stringPool),
        input.readBoolean(),
        input.readInt(),
        input.readLong());
  }

  private static void writeValue(DataOutputStream output, List<String> strings) throws IOException {
    output.writeInt(strings.size());
    for (String text : strings) {
      output.writeUTF(Text.truncateText(text, MAX_STRING_LENGTH));
    }
  }

  private static List<Frame> readFrames(DataInputStream input, Map<String, String> stringPool)
      throws IOException {
    List<Frame> frames = new ArrayList<>();
    for (int remainingCount = input.readInt(); remainingCount > 0; remainingCount--) {
      List<String> names = readStrings(input, stringPool);
      frames.add(Frame.createJava(names.get(0), names.get(1), names.get(2), input.readInt()));
    }
    return frames;
  }

  private static List<String> readStrings(DataInputStream input, Map<String, String> stringPool)
      throws IOException {
    List<String> strings = new ArrayList<>();
    for (int remainingCount = input.readInt(); remainingCount > 0; remainingCount--) {
      strings.add(stringPool.computeIfAbsent(input.readUTF(), text -> text));
    }
    return strings;
  }
}
