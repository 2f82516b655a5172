package io.stallwatch.cudagdb;

import io.stallwatch.procfs.ProcDirectory;
import java.io.File;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * Finds and removes a debugger's software breakpoints in another process. A breakpoint is a trap
 * instruction in a private copy of a code page, where the mapped file has another instruction.
 */
final class BreakpointRemover {
  private static final String ARCHITECTURE = System.getProperty("os.arch");

  /** GDB's trap instructions, in memory order. All of one architecture have the same length. */
  private static final List<byte[]> TRAP_INSTRUCTIONS =
      switch (ARCHITECTURE) {
        case "aarch64" -> List.of(HexFormat.of().parseHex("000020d4"));
        case "ppc64le" ->
            List.of(HexFormat.of().parseHex("0800e07f"), HexFormat.of().parseHex("0810827d"));
        default -> List.of(HexFormat.of().parseHex("cc"));
      };

  /** The distance from a trap to the program counter that the kernel reports for it. */
  private static final int PC_OFFSET = ARCHITECTURE.equals("amd64") ? 1 : 0;

  private static final int CHUNK_BYTES = 1 << 16;

  /** The first line of an executable, private file mapping in smaps: start, end, offset, path. */
  private static final Pattern CODE_MAPPING =
      Pattern.compile("([0-9a-f]+)-([0-9a-f]+) r-xp ([0-9a-f]+) \\S+ \\d+ +(/.*)");

  private record Mapping(long startAddress, long endAddress, long fileOffset, File file) {}

  private final ProcDirectory process;

  /** Traps that were present before the debugger attached, such as uprobes. They are kept. */
  private final Set<Long> initialAddresses;

  /** Records the existing traps. Must be called before the debugger attaches. */
  BreakpointRemover(ProcDirectory process) throws IOException {
    this.process = process;
    initialAddresses = findTraps().keySet();
  }

  /** Restores the instruction under each breakpoint, and returns their addresses. */
  Set<Long> removeBreakpoints() throws IOException {
    Map<Long, byte[]> originalInstructions = findTraps();
    originalInstructions.keySet().removeAll(initialAddresses);
    for (Map.Entry<Long, byte[]> original : originalInstructions.entrySet()) {
      try (RandomAccessFile memory = new RandomAccessFile(new File(process.path(), "mem"), "rw")) {
        memory.seek(original.getKey());
        memory.write(original.getValue());
      }
    }
    return originalInstructions.keySet();
  }

  /**
   * Returns true if a thread is stopped by the trap at one of {@code addresses}. Only its tracer
   * can discard that SIGTRAP and rewind the program counter.
   */
  boolean hasTrappedThread(Set<Long> addresses) {
    for (int tid : process.listNumericEntries("task")) {
      // Outside a system call, the file has "-1", the stack pointer and the program counter.
      String[] fields = process.readFile("task/" + tid + "/syscall").strip().split(" ", -1);
      if (fields.length == 3
          && addresses.contains(Long.parseUnsignedLong(fields[2].substring(2), 16) - PC_OFFSET)) {
        return true;
      }
    }
    return false;
  }

  /** Returns the file's instruction for each address at which memory has a trap instead. */
  private Map<Long, byte[]> findTraps() throws IOException {
    Map<Long, byte[]> originalInstructions = new HashMap<>();
    for (Mapping mapping : listModifiedCode()) {
      try (RandomAccessFile memory = new RandomAccessFile(new File(process.path(), "mem"), "r");
          RandomAccessFile file = new RandomAccessFile(mapping.file(), "r")) {
        long length =
            Math.min(
                mapping.endAddress() - mapping.startAddress(),
                file.length() - mapping.fileOffset());
        memory.seek(mapping.startAddress());
        file.seek(mapping.fileOffset());
        for (long offset = 0; offset < length; offset += CHUNK_BYTES) {
          byte[] actual = new byte[(int) Math.min(CHUNK_BYTES, length - offset)];
          byte[] expected = new byte[actual.length];
          memory.readFully(actual);
          file.readFully(expected);
          collectTraps(mapping.startAddress() + offset, actual, expected, originalInstructions);
        }
      }
    }
    return originalInstructions;
  }

  private static void collectTraps(
      long address, byte[] actual, byte[] expected, Map<Long, byte[]> originalInstructions) {
    if (Arrays.equals(actual, expected)) {
      return;
    }
    for (byte[] trap : TRAP_INSTRUCTIONS) {
      for (int from = 0, to = trap.length; to <= actual.length; from = to, to += trap.length) {
        if (Arrays.equals(actual, from, to, trap, 0, trap.length)
            && !Arrays.equals(expected, from, to, trap, 0, trap.length)) {
          originalInstructions.put(address + from, Arrays.copyOfRange(expected, from, to));
        }
      }
    }
  }

  /** Lists the code mappings that have a copied page. A deleted file cannot be compared. */
  private List<Mapping> listModifiedCode() {
    List<Mapping> mappings = new ArrayList<>();
    Mapping currentMapping = null;
    for (String line : process.readFile("smaps").split("\n", -1)) {
      Matcher header = CODE_MAPPING.matcher(line);
      if (header.matches()) {
        currentMapping =
            new Mapping(
                Long.parseUnsignedLong(header.group(1), 16),
                Long.parseUnsignedLong(header.group(2), 16),
                Long.parseUnsignedLong(header.group(3), 16),
                new File(process.path(), "root" + header.group(4)));
      } else if (currentMapping != null && line.startsWith("Anonymous:")) {
        if (!line.endsWith(" 0 kB")
            && currentMapping.file().isFile()
            && currentMapping.file().canRead()) {
          mappings.add(currentMapping);
        }
        currentMapping = null;
      }
    }
    return mappings;
  }
}
