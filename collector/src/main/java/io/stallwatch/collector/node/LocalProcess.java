package io.stallwatch.collector.node;

import io.stallwatch.procfs.LinuxProcess;
import io.stallwatch.procfs.ProcDirectory;
import io.stallwatch.procfs.ProcStat;
import io.stallwatch.record.ProcessSummary.Identity;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.attribute.UserPrincipal;
import java.util.Optional;

/**
 * A live process, as /proc identifies it. A pid alone does not match a process to a record:
 * containers that share a directory each have a process 1, and any user can write any pid into a
 * record.
 *
 * @param pid the process id in the reader's PID namespace
 * @param pidNamespace the PID namespace of the process, as /proc shows it
 * @param namespacePid the process id in {@code pidNamespace}
 * @param owner the effective user of the process
 * @param startTicks the start time of the process, in clock ticks since boot
 */
public record LocalProcess(
    long pid, String pidNamespace, String namespacePid, UserPrincipal owner, long startTicks) {
  /** Returns the live process with {@code pid} in the reader's PID namespace, if it exists. */
  public static Optional<LocalProcess> findByPid(long pid) throws IOException {
    Path directory = Path.of("/proc/" + pid);
    UserPrincipal owner;
    try {
      owner = Files.getOwner(directory);
    } catch (NoSuchFileException e) {
      return Optional.empty();
    }
    long startTicks =
        new ProcDirectory(directory.toFile()).readStat().getLong(ProcStat.START_TIME_INDEX);
    String namespacePids = new LinuxProcess(directory).readStatusField("NSpid");
    String namespacePid =
        namespacePids.isEmpty()
            ? String.valueOf(pid)
            : namespacePids.substring(namespacePids.lastIndexOf('\t') + 1);
    String pidNamespace;
    try {
      pidNamespace = readNamespace(directory);
    } catch (IOException e) {
      // Without ptrace access, the process can be matched only in the reader's PID namespace.
      pidNamespace = readNamespace(Path.of("/proc/self"));
      namespacePid = String.valueOf(pid);
    }
    return Optional.of(new LocalProcess(pid, pidNamespace, namespacePid, owner, startTicks));
  }

  /** Returns the process with the pid in {@code identity}, if it has written that record. */
  public static Optional<LocalProcess> findWriter(Identity identity, RecordOrigin origin)
      throws IOException {
    return findByPid(identity.pid()).filter(process -> process.isWriterOf(identity, origin));
  }

  private static String readNamespace(Path directory) throws IOException {
    return Files.readSymbolicLink(directory.resolve("ns/pid")).toString();
  }

  public boolean isWriterOf(MonitoredProcess monitoredProcess) {
    return monitoredProcess.isAlive()
        && isWriterOf(monitoredProcess.summary().identity(), monitoredProcess.origin());
  }

  /**
   * A record owned by root also matches a process that changed its uid after creating the record.
   */
  private boolean isWriterOf(Identity identity, RecordOrigin origin) {
    return namespacePid.equals(String.valueOf(identity.pid()))
        && isInNamespace(identity)
        && (origin.owner().equals(owner) || Users.isRoot(origin.owner()))
        && hasStartTime(origin);
  }

  boolean isInNamespace(Identity identity) {
    return pidNamespace.equals("pid:[" + identity.pidNamespace() + "]");
  }

  /**
   * Returns true if the start time in {@code origin} matches or is unknown. CRIU and time
   * namespaces change the start time, so a process that maps the record file also matches.
   */
  private boolean hasStartTime(RecordOrigin origin) {
    return origin.startTicks() == 0
        || origin.startTicks() == startTicks
        || hasMapping("/" + origin.fileName());
  }

  /** Returns true if the process maps a file whose path ends with {@code pathSuffix}. */
  boolean hasMapping(String pathSuffix) {
    return getProcDirectory().readFile("maps").contains(pathSuffix + "\n");
  }

  public ProcDirectory getProcDirectory() {
    return new ProcDirectory(Path.of("/proc/" + pid).toFile());
  }

  /**
   * Returns true if the real, effective and saved uids of the process all equal the reader's.
   * Otherwise another user controls its PATH and files, and no tool may run on the process with the
   * reader's privileges.
   */
  public boolean isOwnedByCurrentUser() {
    return getProcDirectory()
        .readField("status", "Uid")
        .equals(ProcDirectory.SELF.readField("status", "Uid"));
  }
}
