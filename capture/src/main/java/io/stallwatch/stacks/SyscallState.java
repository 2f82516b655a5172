package io.stallwatch.stacks;

import io.stallwatch.procfs.ProcDirectory;
import java.util.HashMap;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * The system call, stack pointer and instruction address of a blocked thread, read from /proc
 * without stopping the thread.
 */
final class SyscallState {
  /** Entries of the form name:x86-64 number:generic number. aarch64 uses the generic numbers. */
  private static final String SYSCALL_TABLE =
      """
      read:0:63 write:1:64 open:2:- close:3:57 stat:4:- fstat:5:80 poll:7:- mmap:9:222 munmap:11:215 \
      ioctl:16:29 pread64:17:67 pwrite64:18:68 readv:19:65 writev:20:66 select:23:- sched_yield:24:124 \
      msync:26:227 pause:34:- nanosleep:35:101 sendfile:40:71 connect:42:203 accept:43:202 sendto:44:206 \
      recvfrom:45:207 sendmsg:46:211 recvmsg:47:212 clone:56:220 vfork:58:- wait4:61:260 semop:65:193 \
      msgsnd:69:189 msgrcv:70:188 fcntl:72:25 flock:73:32 fsync:74:82 fdatasync:75:83 \
      rt_sigtimedwait:128:137 rt_sigsuspend:130:133 futex:202:98 io_getevents:208:4 getdents64:217:61 \
      restart_syscall:219:128 semtimedop:220:192 clock_nanosleep:230:115 epoll_wait:232:- \
      mq_timedreceive:243:183 waitid:247:95 openat:257:56 newfstatat:262:79 pselect6:270:72 ppoll:271:73 \
      splice:275:76 epoll_pwait:281:22 accept4:288:242 recvmmsg:299:243 sendmmsg:307:269 statx:332:291 \
      io_uring_enter:426:426 epoll_pwait2:441:441\
      """;

  private static final Map<String, String> NAMES_BY_NUMBER =
      parseSyscallTable(System.getProperty("os.arch"));

  /** The system calls that only wait, and transfer no data. */
  private static final Set<String> WAIT_SYSCALLS =
      Set.of(
          "futex",
          "nanosleep",
          "clock_nanosleep",
          "poll",
          "ppoll",
          "select",
          "pselect6",
          "wait4",
          "waitid",
          "pause",
          "rt_sigsuspend",
          "sched_yield",
          "restart_syscall");

  final String name;
  final long stackPointer;
  final long instructionAddress;
  private final String[] fields;

  private SyscallState(String[] fields) {
    this.fields = fields;
    name = getSyscallName(fields[0]);
    stackPointer = parseHexField(fields.length - 2);
    instructionAddress = parseHexField(fields.length - 1);
  }

  /** Returns null if the thread is running or its syscall file is unreadable. */
  static @Nullable SyscallState readFromProc(ProcDirectory taskDirectory) {
    String[] fields = taskDirectory.readFile("syscall").strip().split(" ", -1);
    return fields.length < 3 ? null : new SyscallState(fields);
  }

  /**
   * Returns an empty string for {@code number} -1, which denotes a page fault or a stop outside a
   * system call.
   */
  static String getSyscallName(String number) {
    return number.startsWith("-")
        ? ""
        : NAMES_BY_NUMBER.getOrDefault(number, "system call " + number);
  }

  static boolean isWaitSyscall(String name) {
    return WAIT_SYSCALLS.contains(name) || name.startsWith("epoll_");
  }

  long getArgument(int index) {
    return fields.length < 9 ? 0 : parseHexField(1 + index);
  }

  private long parseHexField(int fieldIndex) {
    return Long.parseUnsignedLong(fields[fieldIndex].substring("0x".length()), 16);
  }

  private static Map<String, String> parseSyscallTable(String architecture) {
    int column = architecture.equals("amd64") ? 1 : architecture.equals("aarch64") ? 2 : 0;
    Map<String, String> names = new HashMap<>();
    for (String row : SYSCALL_TABLE.split(" ", -1)) {
      String[] cells = row.split(":", -1);
      names.put(cells[column], cells[0]);
    }
    return names;
  }
}
