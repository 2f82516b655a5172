package io.stallwatch.stacks;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.stallwatch.procfs.MemoryMap;
import io.stallwatch.procfs.MemoryMap.Region;
import java.io.ByteArrayOutputStream;
import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/**
 * Writes stack copies as an x86-64 ELF core file, as specified in core(5) and elf(5). The file
 * contains only what an unwinder reads: the stacks, and the header of each library that they may
 * reference.
 */
final class CoreFileWriter {
  private static final int PAGE_BYTES = 4096;
  private static final int MAX_IMAGE_BYTES = 16 << 20;
  private static final int HEADER_BYTES = 64;
  private static final int SEGMENT_BYTES = 56;
  private static final int PT_LOAD = 1;
  private static final int PT_NOTE = 4;
  private static final int NT_PRSTATUS = 1;
  private static final int NT_PRPSINFO = 3;
  private static final int NT_FILE = 0x46494c45;

  /** The machine code of the signal return trampoline: mov $15, %rax; syscall. */
  private static final long SIGRETURN_CODE = 0x0f0000000fc0c748L;

  /**
   * The offset in Linux's rt_sigframe from the trampoline's return address to the saved stack
   * pointer.
   */
  private static final int SAVED_STACK_POINTER_OFFSET = 8 + 40 + 15 * 8;

  private record Segment(long size, ByteBuffer content) {}

  private final ProcessMemory memory;
  private final MemoryMap memoryMap;
  private final Map<Long, Segment> segments = new TreeMap<>();
  private final Map<Long, Region> fileRegions = new TreeMap<>();
  private final Map<Long, Boolean> sigreturnCache = new HashMap<>();

  CoreFileWriter(ProcessMemory memory, MemoryMap memoryMap) {
    this.memory = memory;
    this.memoryMap = memoryMap;
  }

  /**
   * Adds the stack of {@code copy} and the modules that it references. The stacks in one file must
   * not overlap.
   */
  void addStackCopy(StackCopy copy) {
    addStack(copy.getStartAddress(), copy.stack);
    List<Long> signature = copy.computeSignature(memoryMap);
    for (int i = 0; i < signature.size(); i += 2) {
      long codeAddress = signature.get(i);
      addModule(codeAddress);
      int savedPointerOffset = signature.get(i + 1).intValue() + SAVED_STACK_POINTER_OFFSET;
      if (i > 0
          && savedPointerOffset + Long.BYTES <= copy.stack.limit()
          && isSigreturnTrampoline(codeAddress)) {
        addInterruptedStack(copy, copy.stack.getLong(savedPointerOffset));
      }
    }
  }

  private boolean isSigreturnTrampoline(long address) {
    return sigreturnCache.computeIfAbsent(address, key -> memory.readLong(key) == SIGRETURN_CODE);
  }

  /**
   * Adds the interrupted stack if the signal handler runs on an alternate stack. After a stack
   * overflow, the first pages at {@code stackPointer} are unmapped.
   */
  private void addInterruptedStack(StackCopy handlerStack, long stackPointer) {
    if (stackPointer >= handlerStack.getStartAddress()
        && stackPointer < handlerStack.getStartAddress() + handlerStack.stack.limit()) {
      return;
    }
    long startAddress = stackPointer - StackCopy.RED_ZONE_BYTES;
    for (int page = 0; page < 16 && memory.readBytes(startAddress, 1).limit() == 0; page++) {
      startAddress = (startAddress | (PAGE_BYTES - 1)) + 1;
    }
    ByteBuffer stack = memory.readBytes(startAddress, 1 << 20);
    addStack(startAddress, stack);
    for (int offset = (int) (-startAddress & 7);
        offset + Long.BYTES <= stack.limit();
        offset += Long.BYTES) {
      if (memoryMap.isCode(stack.getLong(offset))) {
        addModule(stack.getLong(offset));
      }
    }
  }

  private void addStack(long startAddress, ByteBuffer stack) {
    segments.put(startAddress, new Segment(stack.limit(), stack));
  }

  /** Adds the library or executable that is mapped at {@code address}. */
  void addModule(long address) {
    Region containingRegion = memoryMap.findRegion(address);
    if (containingRegion == null || segments.containsKey(containingRegion.startAddress())) {
      return;
    }
    List<Region> moduleRegions = memoryMap.findModuleRegions(address);
    // A module without a readable backing file is copied entirely.
    boolean copyEntireModule =
        !moduleRegions.isEmpty()
            && moduleRegions.get(moduleRegions.size() - 1).endAddress()
                    - moduleRegions.get(0).startAddress()
                <= MAX_IMAGE_BYTES
            && (!containingRegion.isFile()
                || !containingRegion
                    .name()
                    .equals(MemoryMap.stripDeletedSuffix(containingRegion.name())));
    for (Region region : moduleRegions) {
      long size = region.endAddress() - region.startAddress();
      int copiedBytes = copyEntireModule ? (int) size : region.fileOffset() == 0 ? PAGE_BYTES : 0;
      segments.put(
          region.startAddress(),
          new Segment(size, memory.readBytes(region.startAddress(), copiedBytes)));
      if (!copyEntireModule) {
        fileRegions.put(region.startAddress(), region);
      }
    }
  }

  /**
   * Writes the core file to {@code path}, numbering {@code threads} from 1. Their stacks must
   * already have been added.
   */
  void writeFile(List<StackCopy> threads, File path) throws IOException {
    byte[] notes = encodeNotes(threads);

    ByteBuffer header = allocateBuffer(HEADER_BYTES + SEGMENT_BYTES * (segments.size() + 1));
    header.put(new byte[] {0x7f, 'E', 'L', 'F', 2, 1, 1}).position(16); // 64-bit, little-endian
    header.putShort((short) 4).putShort((short) 62).putInt(1); // ET_CORE, EM_X86_64
    header.putLong(0).putLong(HEADER_BYTES).putLong(0).putInt(0);
    header.putShort((short) HEADER_BYTES).putShort((short) SEGMENT_BYTES);
    header.putShort((short) (segments.size() + 1)).position(HEADER_BYTES);
    long offset = header.capacity();
    header.putInt(PT_NOTE).putInt(0).putLong(offset).putLong(0).putLong(0);
    header.putLong(notes.length).putLong(0).putLong(4);
    offset += notes.length;
    for (Map.Entry<Long, Segment> loadSegment : segments.entrySet()) {
      Segment segment = loadSegment.getValue();
      header.putInt(PT_LOAD).putInt(4).putLong(offset).putLong(loadSegment.getKey()).putLong(0);
      header.putLong(segment.content().limit()).putLong(segment.size()).putLong(1);
      offset += segment.content().limit();
    }
    try (FileOutputStream output = new FileOutputStream(path)) {
      writeBuffer(output, header);
      output.write(notes);
      for (Segment segment : segments.values()) {
        writeBuffer(output, segment.content());
      }
    }
  }

  private byte[] encodeNotes(List<StackCopy> threads) throws IOException {
    ByteArrayOutputStream notes = new ByteArrayOutputStream();
    writeNote(notes, NT_PRPSINFO, allocateBuffer(136).putInt(24, 1));
    for (int i = 0; i < threads.size(); i++) {
      ByteBuffer status = allocateBuffer(336).putInt(32, i + 1);
      for (int register = 0; register < StackCopy.REGISTER_COUNT; register++) {
        status.putLong(112 + Long.BYTES * register, threads.get(i).registers[register]);
      }
      writeNote(notes, NT_PRSTATUS, status);
    }
    ByteArrayOutputStream names = new ByteArrayOutputStream();
    for (Region region : fileRegions.values()) {
      names.writeBytes(region.name().getBytes(UTF_8));
      names.write(0);
    }
    ByteBuffer table = allocateBuffer(16 + 24 * fileRegions.size() + names.size());
    table.putLong(fileRegions.size()).putLong(PAGE_BYTES);
    for (Region region : fileRegions.values()) {
      table
          .putLong(region.startAddress())
          .putLong(region.endAddress())
          .putLong(region.fileOffset() / PAGE_BYTES);
    }
    writeNote(notes, NT_FILE, table.put(names.toByteArray()));
    return notes.toByteArray();
  }

  private static void writeNote(OutputStream notes, int type, ByteBuffer content)
      throws IOException {
    writeBuffer(
        notes,
        allocateBuffer(20)
            .putInt(5)
            .putInt(content.limit())
            .putInt(type)
            .put("CORE".getBytes(UTF_8)));
    writeBuffer(notes, content);
    notes.write(new byte[-content.limit() & 3]);
  }

  private static void writeBuffer(OutputStream output, ByteBuffer buffer) throws IOException {
    byte[] bytes = new byte[buffer.limit()];
    buffer.get(0, bytes);
    output.write(bytes);
  }

  private static ByteBuffer allocateBuffer(int byteCount) {
    return ByteBuffer.allocate(byteCount).order(ByteOrder.LITTLE_ENDIAN);
  }
}
