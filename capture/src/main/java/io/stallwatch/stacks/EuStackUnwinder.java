package io.stallwatch.stacks;

import io.stallwatch.evidence.Frame;
import io.stallwatch.procfs.MemoryMap;
import io.stallwatch.procfs.MemoryMap.Region;
import io.stallwatch.text.Text;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * Unwinds and symbolizes stack copies with eu-stack from elfutils. The input is a core file,
 * because attaching eu-stack would stop every thread and interrupt its system call.
 */
final class EuStackUnwinder {
  static final int MAX_STACK_DEPTH = 96;

  private static final int MAX_NAME_LENGTH = 400;
  private static final Pattern THREAD_LINE = Pattern.compile("TID ([1-9]\\d{0,8}):");
  private static final Pattern FRAME_LINE =
      Pattern.compile("#\\d+ +0x(\\p{XDigit}{16})( - 1| {4})(.*)", Pattern.DOTALL);

  /** Matches FILE:LINE and FILE:LINE:COLUMN. */
  private static final Pattern SOURCE_LOCATION =
      Pattern.compile("(.+?):(\\d{1,9})(?::\\d{1,9})*+", Pattern.DOTALL);

  /**
   * One frame of eu-stack's output. {@code isExactAddress} is true for the innermost frame and for
   * a frame that a signal interrupted.
   */
  record FrameLine(
      long address, boolean isExactAddress, String functionName, String sourceLocation) {
    /**
     * Returns the address to symbolize. A return address is decremented, because it may belong to
     * the next line or function.
     */
    long getLookupAddress() {
      return isExactAddress ? address : address - 1;
    }
  }

  private final ExternalTool tool;
  private final ProcessMemory memory;
  private final MemoryMap memoryMap;
  private final long deadlineNanos;
  private final Map<StackCopy, List<FrameLine>> unwoundStacks = new HashMap<>();
  private final Map<Long, List<FrameLine>> symbolsByAddress = new HashMap<>();

  EuStackUnwinder(
      ExternalTool tool, ProcessMemory memory, MemoryMap memoryMap, long deadlineNanos) {
    this.tool = tool;
    this.memory = memory;
    this.memoryMap = memoryMap;
    this.deadlineNanos = deadlineNanos;
  }

  /** Finds the frame addresses of each of {@code copies}, which must belong to distinct threads. */
  void unwindStacks(List<StackCopy> copies) throws IOException, InterruptedException {
    CoreFileWriter coreWriter = new CoreFileWriter(memory, memoryMap);
    FramePointerFinder framePointerFinder = new FramePointerFinder(memory, memoryMap);
    Map<StackCopy, List<StackCopy>> candidates = new HashMap<>();
    List<StackCopy> copiesAndCandidates = new ArrayList<>(copies);
    for (StackCopy copy : copies) {
      coreWriter.addStackCopy(copy);
      List<StackCopy> copyResults =
          copy.hasAllRegisters ? List.of() : framePointerFinder.listCandidates(copy);
      candidates.put(copy, copyResults);
      copiesAndCandidates.addAll(copyResults);
    }
    Map<StackCopy, List<Long>> addresses = new HashMap<>();
    List<List<FrameLine>> stacks =
        runEuStack(coreWriter, copiesAndCandidates, "-aq", deadlineNanos);
    for (int i = 0; i < copiesAndCandidates.size(); i++) {
      addresses.put(
          copiesAndCandidates.get(i), stacks.get(i).stream().map(FrameLine::address).toList());
    }
    for (StackCopy copy : copies) {
      StackCopy bestCopy =
          framePointerFinder.selectCandidate(
              copy, candidates.getOrDefault(copy, List.of()), addresses);
      unwoundStacks.put(copy, stacks.get(copiesAndCandidates.indexOf(bestCopy)));
    }
  }

  /**
   * Sets the frames of the unwound {@code copies}, with symbols if the lookup completes by {@code
   * timeoutAtNanos}. Each lookup scans its library's symbol table, which has a million entries in
   * JAX, so each address is looked up once, as a synthetic thread with an empty stack.
   */
  void symbolizeStacks(Collection<StackCopy> copies, long timeoutAtNanos)
      throws IOException, InterruptedException {
    CoreFileWriter coreWriter = new CoreFileWriter(memory, memoryMap);
    List<StackCopy> lookupThreads = new ArrayList<>();
    for (StackCopy copy : copies) {
      for (FrameLine line : unwoundStacks.getOrDefault(copy, List.of())) {
        if (symbolsByAddress.putIfAbsent(line.getLookupAddress(), List.of()) == null) {
          long[] registers = new long[StackCopy.REGISTER_COUNT];
          registers[StackCopy.INSTRUCTION_POINTER_INDEX] = line.getLookupAddress();
          lookupThreads.add(new StackCopy(registers, ByteBuffer.allocate(0), true));
          coreWriter.addModule(line.getLookupAddress());
        }
      }
    }
    try {
      List<List<FrameLine>> symbolizedStacks =
          lookupThreads.isEmpty()
              ? List.of()
              : runEuStack(coreWriter, lookupThreads, "-asi", timeoutAtNanos);
      for (int i = 0; i < symbolizedStacks.size(); i++) {
        symbolsByAddress.put(
            lookupThreads.get(i).registers[StackCopy.INSTRUCTION_POINTER_INDEX],
            symbolizedStacks.get(i));
      }
    } finally {
      for (StackCopy copy : copies) {
        copy.frames = convertFrames(applySymbols(unwoundStacks.getOrDefault(copy, List.of())));
      }
    }
  }

  /**
   * Replaces each address in {@code stack} with one line for each function that is inlined at that
   * address.
   */
  private List<FrameLine> applySymbols(List<FrameLine> stack) {
    List<FrameLine> symbolizedLines = new ArrayList<>();
    for (FrameLine line : stack) {
      int previousSize = symbolizedLines.size();
      for (FrameLine symbol : symbolsByAddress.getOrDefault(line.getLookupAddress(), List.of())) {
        if (symbol.address() == line.getLookupAddress()) {
          symbolizedLines.add(
              new FrameLine(
                  line.address(),
                  line.isExactAddress(),
                  symbol.functionName(),
                  symbol.sourceLocation()));
        }
      }
      if (symbolizedLines.size() == previousSize) {
        symbolizedLines.add(line);
      }
    }
    return symbolizedLines;
  }

  private List<List<FrameLine>> runEuStack(
      CoreFileWriter coreWriter, List<StackCopy> threads, String outputFlags, long timeoutAtNanos)
      throws IOException, InterruptedException {
    try (MemoryFile file = new MemoryFile("core")) {
      coreWriter.writeFile(threads, file.getPath());
      // Excludes /usr/lib/debug: libc's line tables are slow to decompress, and do not help the
      // diagnosis.
      return parseOutput(
          tool.runTool(
              timeoutAtNanos,
              "--debuginfo-path=:.debug",
              "--core=" + file.getPath(),
              "-n" + MAX_STACK_DEPTH,
              outputFlags),
          threads.size());
    }
  }

  /**
   * Parses eu-stack's {@code output}: "TID 1:", then "#1 0x7f12 - 1 main" for each frame, followed
   * by " job.c:12:3" if the source location is known.
   */
  static List<List<FrameLine>> parseOutput(String output, int threadCount) {
    List<List<FrameLine>> stacks = new ArrayList<>();
    while (stacks.size() < threadCount) {
      stacks.add(new ArrayList<>());
    }
    List<FrameLine> stack = new ArrayList<>();
    for (String text : output.split("\n", -1)) {
      Matcher frame = FRAME_LINE.matcher(text);
      if (text.startsWith("TID ")) {
        Matcher thread = THREAD_LINE.matcher(text);
        int index = thread.matches() ? Integer.parseInt(thread.group(1)) - 1 : threadCount;
        // Frames under a truncated or unknown thread id are discarded.
        stack = index < threadCount ? stacks.get(index) : new ArrayList<>();
      } else if (frame.matches()) {
        stack.add(
            new FrameLine(
                Long.parseUnsignedLong(frame.group(1), 16),
                frame.group(2).isBlank(),
                frame.group(3).strip(),
                ""));
      } else if (text.startsWith("    ") && !stack.isEmpty()) {
        FrameLine lastLine = stack.remove(stack.size() - 1);
        stack.add(
            new FrameLine(
                lastLine.address(),
                lastLine.isExactAddress(),
                lastLine.functionName(),
                text.strip()));
      }
    }
    return stacks;
  }

  /**
   * Converts {@code lines} up to the first address outside any module, such as JIT-compiled code.
   * Omits Stallwatch's frames.
   */
  private List<Frame> convertFrames(List<FrameLine> lines) {
    List<Frame> frames = new ArrayList<>();
    boolean isInInternalHandler = false;
    long previousAddress = 0;
    for (FrameLine line : lines) {
      List<Region> module = memoryMap.findModuleRegions(line.address());
      if (module.isEmpty() || !memoryMap.isCode(line.address())) {
        if (frames.isEmpty() && line.isExactAddress()) {
          continue; // generated code, or a call through an invalid pointer
        }
        break;
      }
      if (isInInternalHandler && line.isExactAddress() && line.address() != previousAddress) {
        frames.clear(); // restart at the frame that the signal interrupted
      }
      previousAddress = line.address();
      Frame frame = createFrame(line, module.get(0));
      if (frame.getLibraryFileName().startsWith("libstallwatch-")) {
        isInInternalHandler = true;
      } else {
        frames.add(frame);
      }
    }
    return frames;
  }

  private static Frame createFrame(FrameLine line, Region module) {
    Matcher location = SOURCE_LOCATION.matcher(line.sourceLocation());
    boolean hasLineNumber = location.matches();
    return Frame.createNative(
        normalizeFunctionName(line.functionName()),
        MemoryMap.stripDeletedSuffix(module.name()),
        line.address() - module.startAddress(),
        hasLineNumber ? location.group(1) : line.sourceLocation(),
        hasLineNumber ? Integer.parseInt(location.group(2)) : 0);
  }

  /** Removes the symbol version, and converts gfortran's __fields_MOD_relax to fields::relax. */
  private static String normalizeFunctionName(String functionName) {
    int versionIndex = functionName.indexOf('@');
    String symbol = versionIndex < 0 ? functionName : functionName.substring(0, versionIndex);
    return symbol.startsWith("__") && symbol.contains("_MOD_")
        ? symbol.substring(2).replace("_MOD_", "::")
        : Text.truncateText(symbol, MAX_NAME_LENGTH);
  }
}
