package io.stallwatch.procfs;

import io.stallwatch.evidence.Evidence.Mapping;
import io.stallwatch.record.ProcessSummary.Identity;
import java.nio.file.Path;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Reads the status and memory mappings of a process from its /proc directory. */
public final class LinuxProcess {
  public final ProcDirectory directory;

  public LinuxProcess(Path directory) {
    this.directory = new ProcDirectory(directory.toFile());
  }

  /**
   * Returns the process that {@code identity} describes, or null if it has exited or is in another
   * PID namespace.
   */
  public static @Nullable LinuxProcess fromIdentity(Identity identity) {
    LinuxProcess process = new LinuxProcess(Path.of("/proc/" + identity.pid()));
    String namespace = process.directory.readLink("ns/pid");
    // Reading ns/pid requires ptrace access to the process.
    if (namespace.isEmpty()
        && process.directory.path().exists()
        && ProcDirectory.SELF.readLink("").equals(String.valueOf(ProcessHandle.current().pid()))) {
      namespace = ProcDirectory.SELF.readLink("ns/pid");
    }
    return namespace.equals("pid:[" + identity.pidNamespace() + "]") ? process : null;
  }

  /**
   * Returns the value of {@code fieldName}, such as SigBlk, in the status file, or an empty string
   * if absent.
   */
  public String readStatusField(String fieldName) {
    return directory.readField("status", fieldName);
  }

  public List<Mapping> readCodeMappings() {
    return new MemoryMap(directory)
        .getRegions().stream()
            .filter(region -> region.isExecutable() && region.isFile())
            .map(region -> new Mapping(region.startAddress(), region.endAddress(), region.name()))
            .toList();
  }
}
