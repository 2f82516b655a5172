package io.stallwatch.jcuda;

import io.stallwatch.jni.NativeCore;
import io.stallwatch.jvm.JvmThreads;
import io.stallwatch.record.Layout;
import io.stallwatch.record.RecordWriter;
import java.lang.StackWalker.StackFrame;
import java.util.HashMap;
import java.util.Iterator;
import java.util.Map;
import java.util.Objects;
import java.util.function.Function;
import java.util.stream.Stream;

/**
 * Callbacks through which jcuda.c obtains the Java thread name and the call site of a JCuda call.
 */
final class CallerResolver {
  private static final Map<String, Integer> CALL_SITE_INDEXES = new HashMap<>();

  /** A lazy initialization holder. The flight record exists by the time of its first use. */
  private static final class RecordHolder {
    static final RecordWriter WRITER =
        new RecordWriter(Objects.requireNonNull(NativeCore.getRecordBuffer()));
  }

  private CallerResolver() {}

  static int recordThreadName(int slot) {
    RecordHolder.WRITER.setThreadName(slot, JvmThreads.getDisplayName(Thread.currentThread()));
    return 0;
  }

  /**
   * Returns the index of the current launch's Java call site in the record's call site table, or 0
   * if the table is full.
   */
  static int registerCallSite(int unusedSlot) {
    String callSite = StackWalker.getInstance().walk(new ApplicationFrameFinder());
    synchronized (CALL_SITE_INDEXES) {
      Integer index = CALL_SITE_INDEXES.get(callSite);
      if (index == null && CALL_SITE_INDEXES.size() + 1 < Layout.MAX_CALL_SITES) {
        index = CALL_SITE_INDEXES.size() + 1;
        RecordHolder.WRITER.setCallSite(index, callSite);
        CALL_SITE_INDEXES.put(callSite, index);
      }
      return index == null ? 0 : index;
    }
  }

  private static final class ApplicationFrameFinder
      implements Function<Stream<StackFrame>, String> {
    @Override
    public String apply(Stream<StackFrame> stack) {
      for (Iterator<StackFrame> frames = stack.iterator(); frames.hasNext(); ) {
        StackFrame frame = frames.next();
        String className = frame.getClassName();
        if (!className.startsWith("io.stallwatch.jcuda.")
            && !className.startsWith("jcuda.driver.")
            && !className.startsWith("jcuda.runtime.")
            && !className.startsWith("jcuda.utils.")) {
          String lineSuffix = frame.getLineNumber() < 0 ? "" : ":" + frame.getLineNumber();
          return className
              + "."
              + frame.getMethodName()
              + "("
              + Objects.toString(frame.getFileName(), "Unknown Source")
              + lineSuffix
              + ")";
        }
      }
      return "";
    }
  }
}
