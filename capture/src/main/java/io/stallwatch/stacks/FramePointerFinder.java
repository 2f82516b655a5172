package io.stallwatch.stacks;

import io.stallwatch.analysis.frames.GlibcRules;
import io.stallwatch.procfs.MemoryMap;
import io.stallwatch.procfs.MemoryMap.Region;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/**
 * Recovers the frame pointer of a blocked thread. /proc does not expose that register, and code
 * that uses it cannot be unwound without it. A saved frame pointer is directly below a return
 * address, so each such stack address is tried with the unwinder.
 */
record FramePointerFinder(ProcessMemory memory, MemoryMap memoryMap) {
  private static final int MAX_CANDIDATE_COUNT = 24;
  private static final long MAX_FUNCTION_BYTES = 1 << 16;

  /** Returns one variant of {@code copy} for each candidate frame pointer, innermost first. */
  List<StackCopy> listCandidates(StackCopy copy) {
    List<StackCopy> candidates = new ArrayList<>();
    for (int offset = StackCopy.RED_ZONE_BYTES + (int) (-copy.getStackPointer() & 15);
        offset + 16 <= copy.stack.limit() && candidates.size() < MAX_CANDIDATE_COUNT;
        offset += 16) {
      if (memoryMap.isCode(copy.stack.getLong(offset + Long.BYTES))) {
        StackCopy candidate = new StackCopy(copy.registers.clone(), copy.stack, false);
        candidate.registers[StackCopy.FRAME_POINTER_INDEX] = copy.getStartAddress() + offset;
        candidates.add(candidate);
      }
    }
    return candidates;
  }

  /**
   * Returns {@code copy} if its unwound stack is complete, else the best of {@code candidates}. The
   * stack also contains stale return addresses, so the best candidate is one whose call targets the
   * function in which unwinding stopped.
   */
  StackCopy selectCandidate(
      StackCopy copy, List<StackCopy> candidates, Map<StackCopy, List<Long>> addresses) {
    List<Long> baseFrames = addresses.getOrDefault(copy, List.of());
    if (baseFrames.isEmpty() || isCompleteStack(baseFrames)) {
      return copy;
    }
    StackCopy bestCopy = copy;
    long minDistance = Long.MAX_VALUE;
    for (StackCopy candidate : candidates) {
      List<Long> frames = addresses.getOrDefault(candidate, List.of());
      if (frames.size() > baseFrames.size() && isCompleteStack(frames)) {
        long functionOffset =
            baseFrames.get(baseFrames.size() - 1) - decodeCallTarget(frames.get(baseFrames.size()));
        long distance =
            functionOffset >= 0 && functionOffset < MAX_FUNCTION_BYTES
                ? functionOffset
                : MAX_FUNCTION_BYTES;
        if (distance < minDistance) {
          minDistance = distance;
          bestCopy = candidate;
        }
      }
    }
    return bestCopy;
  }

  /**
   * Returns true if {@code frames} reaches libc's thread entry, JIT-compiled code or the maximum
   * depth.
   */
  private boolean isCompleteStack(List<Long> frames) {
    for (int i = 1; i < frames.size(); i++) {
      Region region = memoryMap.findRegion(frames.get(i));
      if (region == null || !region.isExecutable()) {
        return false;
      }
      if (region.name().isEmpty()
          || (i >= frames.size() - 3 && isLibc(frames.get(i)) && !isLibc(frames.get(i - 1)))) {
        return true;
      }
    }
    return frames.size() >= EuStackUnwinder.MAX_STACK_DEPTH;
  }

  private boolean isLibc(long address) {
    Region region = memoryMap.findRegion(address);
    return region != null && GlibcRules.isLibcFile(region.name());
  }

  /**
   * Returns the target of the call instruction before {@code returnAddress}, or 0 for a call
   * through a register.
   */
  private long decodeCallTarget(long returnAddress) {
    ByteBuffer callInstruction = memory.readBytes(returnAddress - 6, 6);
    if (callInstruction.limit() < 6) {
      return 0;
    }
    long operand = returnAddress + callInstruction.getInt(2);
    if (callInstruction.getShort(0) == (short) 0x15ff) { // call *slot(%rip)
      return memory.readLong(operand);
    }
    if (callInstruction.get(1) != (byte) 0xe8) { // call target
      return 0;
    }
    ByteBuffer stub = memory.readBytes(operand, 12);
    for (int offset : new int[] {0, 4, 5}) { // a PLT stub may start with endbr64 and bnd
      if (stub.limit() == 12 && stub.getShort(offset) == (short) 0x25ff) { // jmp *slot(%rip)
        return memory.readLong(operand + offset + 6 + stub.getInt(offset + 2));
      }
    }
    return operand;
  }
}
