package io.stallwatch.stacks;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import io.stallwatch.evidence.Frame;
import io.stallwatch.procfs.MemoryMap;
import io.stallwatch.procfs.MemoryMap.Region;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Reads the Python stacks of a process with py-spy, without stopping the process. */
final class PySpyReader {
  private static final int MAX_STACK_DEPTH = 96;
  private static final int MAX_ATTEMPT_COUNT = 3;

  private PySpyReader() {}

  static boolean isPythonProcess(MemoryMap memoryMap) {
    for (Region region : memoryMap.getRegions()) {
      String fileName = region.name().substring(region.name().lastIndexOf('/') + 1);
      if (region.isExecutable()
          && (fileName.startsWith("python") || fileName.startsWith("libpython"))) {
        return true;
      }
    }
    return false;
  }

  static void addPythonStacks(
      ExternalTool tool,
      int pid,
      List<ThreadSample> samples,
      MemoryMap memoryMap,
      long deadlineNanos)
      throws IOException, InterruptedException {
    applyDump(runDump(tool, pid, deadlineNanos), pid, samples, memoryMap);
  }

  /**
   * Copies each thread's name, frames and GIL ownership from py-spy's {@code json} to its entry in
   * {@code samples}.
   */
  static void applyDump(String json, int pid, List<ThreadSample> samples, MemoryMap memoryMap) {
    for (JsonElement element : JsonParser.parseString(json).getAsJsonArray()) {
      JsonObject thread = element.getAsJsonObject();
      ThreadSample sample = findThreadSample(thread, pid, samples, memoryMap);
      if (sample != null) { // the main thread is last, so its stack takes precedence
        sample.holdsGil = thread.get("owns_gil").getAsBoolean();
        sample.name = getString(thread, "thread_name", sample.name);
        sample.pythonFrames = parseFrames(thread);
      }
    }
  }

  /** Runs py-spy with retries, because a frame can be freed during the read. */
  private static String runDump(ExternalTool tool, int pid, long deadlineNanos)
      throws IOException, InterruptedException {
    for (int attempt = 1; ; attempt++) {
      try {
        return tool.runTool(
            deadlineNanos, "dump", "--nonblocking", "--json", "--pid", String.valueOf(pid));
      } catch (ExternalTool.ToolException e) {
        if (attempt == MAX_ATTEMPT_COUNT || System.nanoTime() - deadlineNanos > 0) {
          throw e;
        }
      }
    }
  }

  private static List<Frame> parseFrames(JsonObject thread) {
    List<Frame> frames = new ArrayList<>();
    for (JsonElement element : thread.getAsJsonArray("frames")) {
      JsonObject frame = element.getAsJsonObject();
      String fileName = getString(frame, "filename", "");
      if (frames.size() < MAX_STACK_DEPTH) {
        frames.add(
            Frame.createPython(
                getString(frame, "name", "?"),
                fileName,
                getString(frame, "short_filename", fileName),
                Math.max(1, frame.get("line").getAsInt())));
      }
    }
    return frames;
  }

  /**
   * Matches py-spy's {@code thread} to a sample. Python stores the Linux thread id only since 3.11,
   * and may retain the parent's id after a fork. Except for the main thread, Python's thread id is
   * an address at the top of the thread's stack.
   */
  private static @Nullable ThreadSample findThreadSample(
      JsonObject thread, int pid, List<ThreadSample> samples, MemoryMap memoryMap) {
    int tid = Integer.parseInt(getString(thread, "os_thread_id", "0"));
    Region stackRegion = memoryMap.findRegion(thread.get("thread_id").getAsLong());
    ThreadSample sampleOnStack = null;
    ThreadSample mainThreadSample = null;
    for (ThreadSample sample : samples) {
      if (sample.tid == tid) {
        return sample;
      }
      if (stackRegion != null
          && stackRegion.equals(memoryMap.findRegion(sample.getStackPointer()))) {
        sampleOnStack = sample;
      }
      mainThreadSample = sample.tid == pid ? sample : mainThreadSample;
    }
    boolean isMain = getString(thread, "thread_name", "MainThread").equals("MainThread");
    return sampleOnStack == null && isMain ? mainThreadSample : sampleOnStack;
  }

  private static String getString(JsonObject object, String name, String fallback) {
    JsonElement value = object.get(name);
    return value == null || value.isJsonNull() ? fallback : value.getAsString();
  }
}
