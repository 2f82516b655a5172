package io.stallwatch.stacks;

import java.nio.ByteBuffer;

/** Classifies the x86-64 instructions at a sampled program counter. */
final class InstructionDecoder {
  private static final int MAX_INSTRUCTION_BYTES = 15;
  private static final short SYSCALL = 0x050f;

  private InstructionDecoder() {}

  /** Returns true if the instruction that ends at {@code address} is {@code syscall}. */
  static boolean followsSystemCall(ProcessMemory memory, long address) {
    ByteBuffer code = memory.readBytes(address - Short.BYTES, Short.BYTES);
    return code.limit() == Short.BYTES && code.getShort() == SYSCALL;
  }

  /** Returns true if the instruction at {@code address} uses x87, SSE or AVX registers. */
  static boolean usesVectorRegisters(ProcessMemory memory, long address) {
    ByteBuffer code = memory.readBytes(address, MAX_INSTRUCTION_BYTES);
    while (code.remaining() >= 2) {
      int opcode = Byte.toUnsignedInt(code.get());
      if (opcode == 0x0f) {
        return isSseOpcode(Byte.toUnsignedInt(code.get()));
      }
      if (!isPrefix(opcode)) {
        boolean isVexOrEvex = opcode == 0xc4 || opcode == 0xc5 || opcode == 0x62;
        return isVexOrEvex || (opcode >= 0xd8 && opcode <= 0xdf);
      }
    }
    return false;
  }

  /**
   * Returns true if {@code value} is an operand size, address size, FS, GS, REPNE, REP or REX
   * prefix.
   */
  private static boolean isPrefix(int value) {
    return (value >= 0x64 && value <= 0x67) || value == 0xf2 || value == 0xf3 || value >> 4 == 4;
  }

  /** {@code opcode} is the byte after the escape byte 0x0f. */
  private static boolean isSseOpcode(int opcode) {
    return (opcode >= 0x10 && opcode <= 0x17)
        || (opcode >= 0x28 && opcode <= 0x2f)
        || opcode == 0x38
        || opcode == 0x3a
        || (opcode >= 0x50 && opcode <= 0x7f)
        || opcode == 0xc2
        || (opcode >= 0xc4 && opcode <= 0xc6)
        || opcode >= 0xd0;
  }
}
