package io.stallwatch.stacks;

import static org.assertj.core.api.Assertions.assertThat;

import io.stallwatch.capture.ToolOutput;
import io.stallwatch.procfs.MemoryMap;
import io.stallwatch.procfs.MemoryMap.Region;
import io.stallwatch.procfs.ProcDirectory;
import io.stallwatch.procfs.ProcStat;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/**
 * The fixtures are /proc files of an x86-64 process named "a) R (b", whose executable was deleted.
 * The kernel fixes their format, so the generated cases vary only the text that a process controls.
 */
class ProcFilesTest {
  private static final String EXECUTABLE = "/scratch/job-4711/my solver";

  private final ProcDirectory procDirectory =
      new ProcDirectory(ToolOutput.DIRECTORY.resolve("proc").toFile());
  private final MemoryMap memoryMap = new MemoryMap(procDirectory);

  @TempDir Path temporaryDirectory;

  @Test
  void parsesMappingOfDeletedFileWithSpaceInPath() {
    Region region = memoryMap.findRegion(0x558fe6b801c0L);

    assertThat(region)
        .isEqualTo(
            new Region(0x558fe6b80000L, 0x558fe6b81000L, true, 0x1000, EXECUTABLE + " (deleted)"));
    assertThat(MemoryMap.stripDeletedSuffix(region.name())).isEqualTo(EXECUTABLE);
  }

  @Test
  void treatsMappingAsHalfOpenRange() {
    assertThat(memoryMap.findRegion(0x5590000f0000L).name()).isEqualTo("[heap]");
    assertThat(memoryMap.findRegion(0x559000111000L)).isNull();
    assertThat(memoryMap.findRegion(0)).isNull();
  }

  @Test
  void skipsMappingsAtKernelAddresses() {
    assertThat(memoryMap.getRegions()).extracting(Region::name).endsWith("[stack]");
  }

  @Test
  void findsAllMappingsOfALibrary() {
    assertThat(memoryMap.findModuleRegions(0x7f7b9db81f16L))
        .hasSize(5)
        .allMatch(region -> region.name().endsWith("/libc.so.6"));
    assertThat(memoryMap.findModuleRegions(0x5590000f0000L)).isEmpty();
  }

  @Test
  void matchesWholeStatusKeys() {
    assertThat(procDirectory.readField("status", "Name")).isEqualTo("a) R (b");
    assertThat(procDirectory.readField("status", "Pid")).isEqualTo("7849");
    assertThat(procDirectory.readField("status", "Tracer")).isEmpty();
  }

  @Test
  void parsesBlockedSystemCall() {
    SyscallState call = SyscallState.readFromProc(procDirectory);

    assertThat(call.getArgument(0)).isEqualTo(0x7f7b9daf8990L);
    assertThat(call.stackPointer).isEqualTo(0x7ffd9942a560L);
    assertThat(call.instructionAddress).isEqualTo(0x7f7b9db81f16L);
  }

  @Test
  void distinguishesRunningFromBlockedOutsideSystemCall() throws IOException {
    assertThat(SyscallState.readFromProc(writeProcFile("syscall", "running\n"))).isNull();
    assertThat(
            SyscallState.readFromProc(
                    writeProcFile("syscall", "-1 0x7ffd9942a560 0x7f7b9db81f16\n"))
                .name)
        .isEmpty();
  }

  @Test
  void treatsFilesOfExitedProcessAsEmpty() {
    ProcDirectory exited = new ProcDirectory(temporaryDirectory.resolve("7849").toFile());

    assertThat(new MemoryMap(exited).getRegions()).isEmpty();
    assertThat(SyscallState.readFromProc(exited)).isNull();
    assertThat(exited.listNumericEntries("task")).isEmpty();
  }

  @Test
  void parsesStatWithArbitraryProcessName() {
    String stat = procDirectory.readFile("stat");
    List<String> expectedFields = ProcStat.parseText(stat).fields();

    assertThat(expectedFields).startsWith("S", "7753");
    for (String name : ToolOutput.generateNames()) {
      assertThat(ProcStat.parseText(stat.replace("a) R (b", name)).fields())
          .isEqualTo(expectedFields);
    }
  }

  @Test
  void parsesMappingsWithArbitraryFileName() throws IOException {
    String maps = procDirectory.readFile("maps");

    for (String name : ToolOutput.generateNames()) {
      String path = "/" + name.replace("\n", "\\012"); // the kernel's escape for a newline
      MemoryMap parsed =
          new MemoryMap(writeProcFile("maps", maps.replace(EXECUTABLE + " (deleted)", path)));
      assertThat(parsed.getRegions()).hasSameSizeAs(memoryMap.getRegions());
      assertThat(parsed.getRegions().get(0).name()).isEqualTo(path);
    }
  }

  private ProcDirectory writeProcFile(String fileName, String content) throws IOException {
    Files.writeString(temporaryDirectory.resolve(fileName), content);
    return new ProcDirectory(temporaryDirectory.toFile());
  }
}
