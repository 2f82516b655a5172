package io.stallwatch.stacks;

import io.stallwatch.jni.NativeCore;
import io.stallwatch.procfs.MemoryMap;
import io.stallwatch.procfs.MemoryMap.Region;
import io.stallwatch.stacks.ProcessTreeSampler.CallSite;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * Copies the registers and stacks of the threads of one process without interrupting their system
 * calls.
 *
 * <p>A blocked thread is read through /proc, and a running one is sampled with a perf event. No
 * thread is ever stopped. Where perf events are unavailable, a running thread has a stack only
 * while it is inside a driver call, whose {@link CallSite} is in the flight record.
 */
final class StackReader {
  static final boolean SUPPORTED = System.getProperty("os.arch").equals("amd64");

  /** The layout in perf_sampler.c: the general registers, then the stack. */
  private static final int STACK_OFFSET = StackCopy.REGISTER_COUNT * Long.BYTES;

  /** The maximum distance from a wrapper's copy of the arguments to its return address. */
  private static final int MAX_WRAPPER_FRAME_BYTES = 256;

  private static final int MAX_STACK_BYTES = 8 << 20;
  private static final int MAX_CAPTURED_BYTES = 256 << 10;
  private static final int MIN_STACK_BYTES = 16 << 10;
  private static final int TOTAL_BUDGET_BYTES = 48 << 20;
  private static final int ESRCH = 3;
  private static final int ETIMEDOUT = 110;
  private static final int SAMPLE_TIMEOUT_MILLIS = 20;

  private final ProcessMemory memory;
  private final MemoryMap memoryMap;
  private final Map<List<Long>, StackCopy> copiesBySignature = new HashMap<>();
  private final ByteBuffer buffer =
      ByteBuffer.allocateDirect(STACK_OFFSET + MAX_CAPTURED_BYTES).order(ByteOrder.nativeOrder());
  private int remainingBudgetBytes = TOTAL_BUDGET_BYTES;
  private int perfErrno;

  StackReader(ProcessMemory memory, MemoryMap memoryMap) {
    this.memory = memory;
    this.memoryMap = memoryMap;
  }

  /** Returns the errno with which perf sampling failed, or 0 if it has not failed. */
  int getPerfErrno() {
    return perfErrno;
  }

  /** Returns false once perf sampling has failed. */
  boolean canSampleRunningThreads() {
    return perfErrno == 0;
  }

  /**
   * Makes one attempt to copy the stack of {@code thread}, and returns null on failure. Threads
   * that are blocked with identical frames share one copy.
   *
   * @param callSite the call site of the thread's driver call in progress, or null
   */
  @Nullable StackCopy copyStack(ThreadSample thread, @Nullable CallSite callSite) {
    SyscallState syscallState = thread.readSyscallState();
    StackCopy copy =
        syscallState != null
            ? copyBlockedStack(thread, syscallState)
            : sampleRunningThread(thread, true);
    return copy != null || callSite == null ? copy : copyCallerFrames(callSite);
  }

  /**
   * Copies the frames of a driver call's caller, which do not change while the call lasts. Returns
   * null if the stack no longer holds the call's return address.
   */
  private @Nullable StackCopy copyCallerFrames(CallSite callSite) {
    for (int offset = 0; offset < MAX_WRAPPER_FRAME_BYTES; offset += Long.BYTES) {
      long address = callSite.argumentsAddress() + offset;
      if (memory.readLong(address) == callSite.returnAddress()) {
        StackCopy copy = readStack(callSite.returnAddress() - 1, address + Long.BYTES);
        remainingBudgetBytes -= copy.stack.capacity();
        return memory.readLong(address) == callSite.returnAddress() ? copy : null;
      }
    }
    return null;
  }

  private StackCopy readStack(long instructionAddress, long stackPointer) {
    long[] registers = new long[StackCopy.REGISTER_COUNT];
    registers[StackCopy.INSTRUCTION_POINTER_INDEX] = instructionAddress;
    registers[StackCopy.STACK_POINTER_INDEX] = stackPointer;
    long startAddress = stackPointer - StackCopy.RED_ZONE_BYTES;
    return new StackCopy(
        registers, memory.readBytes(startAddress, computeCopyLength(startAddress)), false);
  }

  /** Returns null if the thread's stack pointer or instruction address changed during the copy. */
  private @Nullable StackCopy copyBlockedStack(ThreadSample thread, SyscallState syscallState) {
    StackCopy copy = readStack(syscallState.instructionAddress, syscallState.stackPointer);
    List<Long> signature = copy.computeSignature(memoryMap);
    SyscallState stateAfter = thread.readSyscallState();
    if (stateAfter == null
        || stateAfter.stackPointer != syscallState.stackPointer
        || stateAfter.instructionAddress != syscallState.instructionAddress) {
      return null;
    }
    StackCopy sharedCopy = copiesBySignature.putIfAbsent(signature, copy);
    if (sharedCopy != null) {
      return sharedCopy;
    }
    remainingBudgetBytes -= copy.stack.capacity();
    return copy;
  }

  /**
   * Returns the number of bytes to copy from {@code startAddress}: up to the end of its region,
   * within the budget. A heap-allocated stack, such as a coroutine's, has no known end.
   */
  private int computeCopyLength(long startAddress) {
    Region region = memoryMap.findRegion(startAddress + StackCopy.RED_ZONE_BYTES);
    long endAddress =
        region == null || region.name().equals("[stack]")
            ? findMainStackEnd()
            : region.endAddress();
    return (int)
        Math.max(
            0,
            Math.min(
                endAddress - startAddress,
                Math.max(MIN_STACK_BYTES, Math.min(remainingBudgetBytes, MAX_STACK_BYTES))));
  }

  /**
   * Returns the end address of the main thread's stack, which may have grown since the memory map
   * was read.
   */
  private long findMainStackEnd() {
    for (Region region : memoryMap.getRegions()) {
      if (region.name().equals("[stack]")) {
        return region.endAddress();
      }
    }
    return 0;
  }

  /**
   * Takes a perf sample of {@code thread} in user space. Returns null if this attempt yields no
   * sample.
   */
  @Nullable StackCopy sampleRunningThread(ThreadSample thread, boolean withStack) {
    int maxStackBytes = withStack ? MAX_CAPTURED_BYTES : 0;
    if (perfErrno == 0) {
      int result =
          NativeCore.sampleThread(thread.tid, buffer, maxStackBytes, SAMPLE_TIMEOUT_MILLIS);
      if (result >= 0) {
        return readCapture(result, withStack);
      }
      if (result != -ETIMEDOUT && result != -ESRCH) {
        perfErrno = -result;
      }
    }
    return null;
  }

  /**
   * Converts {@link #buffer}, which holds {@code capturedBytes} of the stack. The red zone and the
   * outer frames beyond those bytes are read from the live process.
   */
  private StackCopy readCapture(int capturedBytes, boolean withStack) {
    long[] registers = new long[StackCopy.REGISTER_COUNT];
    buffer.asLongBuffer().get(registers);
    long startAddress = registers[StackCopy.STACK_POINTER_INDEX] - StackCopy.RED_ZONE_BYTES;
    ByteBuffer stack =
        memory.readBytes(startAddress, withStack ? computeCopyLength(startAddress) : 0);
    int length = Math.min(capturedBytes, stack.limit() - StackCopy.RED_ZONE_BYTES);
    if (length > 0) {
      stack.put(StackCopy.RED_ZONE_BYTES, buffer, STACK_OFFSET, length);
    }
    remainingBudgetBytes -= stack.capacity();
    return new StackCopy(registers, stack, true);
  }

  /**
   * Returns true if the instruction at which {@code sample} was taken indicates progress that its
   * registers do not show: a system call has just returned a positive count, or the instruction
   * uses vector registers, which a perf sample lacks.
   */
  boolean indicatesProgress(StackCopy sample) {
    long address = sample.registers[StackCopy.INSTRUCTION_POINTER_INDEX];
    return (sample.registers[StackCopy.RETURN_VALUE_INDEX] > 0
            && InstructionDecoder.followsSystemCall(memory, address))
        || InstructionDecoder.usesVectorRegisters(memory, address);
  }
}
