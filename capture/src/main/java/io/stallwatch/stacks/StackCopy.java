package io.stallwatch.stacks;

import io.stallwatch.evidence.Frame;
import io.stallwatch.procfs.MemoryMap;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/**
 * A copy of an x86-64 thread's registers and stack, which is unwound while the thread continues to
 * run.
 */
final class StackCopy {
  /** The register count and indexes follow Linux's user_regs_struct. */
  static final int REGISTER_COUNT = 27;

  static final int FRAME_POINTER_INDEX = 4;
  static final int RETURN_VALUE_INDEX = 10;
  static final int SYSCALL_NUMBER_INDEX = 15;
  static final int INSTRUCTION_POINTER_INDEX = 16;
  static final int STACK_POINTER_INDEX = 19;

  /** A leaf function may store data up to this many bytes below the stack pointer. */
  static final int RED_ZONE_BYTES = 128;

  final long[] registers;
  final ByteBuffer stack;

  /** False if only the registers that /proc shows are known. */
  final boolean hasAllRegisters;

  List<Frame> frames = List.of();

  StackCopy(long[] registers, ByteBuffer stack, boolean hasAllRegisters) {
    this.registers = registers;
    this.stack = stack;
    this.hasAllRegisters = hasAllRegisters;
  }

  long getStackPointer() {
    return registers[STACK_POINTER_INDEX];
  }

  /** Returns the address of the first byte of {@link #stack}. */
  long getStartAddress() {
    return getStackPointer() - RED_ZONE_BYTES;
  }

  /**
   * Returns each potential return address on the stack, followed by its offset. Copies with equal
   * signatures have the same frames.
   */
  List<Long> computeSignature(MemoryMap memoryMap) {
    List<Long> signature = new ArrayList<>(List.of(registers[INSTRUCTION_POINTER_INDEX], 0L));
    for (int offset = RED_ZONE_BYTES; offset + Long.BYTES <= stack.limit(); offset += Long.BYTES) {
      long word = stack.getLong(offset);
      if (memoryMap.isCode(word)) {
        signature.add(word);
        signature.add((long) offset);
      }
    }
    return signature;
  }
}
