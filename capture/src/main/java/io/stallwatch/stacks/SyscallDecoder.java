package io.stallwatch.stacks;

import io.stallwatch.evidence.SystemCall;
import io.stallwatch.evidence.SystemCall.WaitTarget;
import io.stallwatch.procfs.ProcDirectory;
import io.stallwatch.stacks.FileDescriptorResolver.DescriptorTarget;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Decodes the arguments of a blocked system call to determine the event that it waits for. */
final class SyscallDecoder {
  private static final int MAX_DESCRIPTOR_COUNT = 4096;
  private static final int POLLFD_BYTES = 8;

  private final ProcDirectory process;
  private final ProcessMemory memory;
  private final FileDescriptorResolver descriptorResolver;

  SyscallDecoder(ProcDirectory process, ProcessMemory memory) {
    this.process = process;
    this.memory = memory;
    descriptorResolver = new FileDescriptorResolver(process);
  }

  SystemCall decodeSyscall(SyscallState syscall, String waitChannel) {
    String name =
        syscall.name.equals("restart_syscall") ? inferRestartedSyscall(waitChannel) : syscall.name;
    int firstArgument = (int) syscall.getArgument(0);
    return switch (name) {
      case "futex" -> new SystemCall(name, WaitTarget.THREAD, "");
      case "nanosleep", "clock_nanosleep", "pause", "rt_sigsuspend", "rt_sigtimedwait" ->
          new SystemCall(name, WaitTarget.TIMER, "");
      case "wait4", "waitid" -> new SystemCall(name, WaitTarget.CHILD_EXIT, "");
      case "semop", "semtimedop" -> new SystemCall(name, WaitTarget.LOCK, "");
      case "msgrcv", "mq_timedreceive", "io_uring_enter" ->
          new SystemCall(name, WaitTarget.EVENTS, "");
      case "flock", "fcntl" -> createDescriptorWait(name, WaitTarget.LOCK, firstArgument);
      case "accept", "accept4" -> createDescriptorWait(name, WaitTarget.CONNECTION, firstArgument);
      case "connect" -> createDescriptorWait(name, WaitTarget.INCOMING_DATA, firstArgument);
      case "read", "readv", "recvfrom", "recvmsg", "recvmmsg" ->
          createDescriptorWait(
              name,
              descriptorResolver.resolveDescriptor(firstArgument).waitTarget(),
              firstArgument);
      case "write", "writev", "sendto", "sendmsg", "sendmmsg", "sendfile" ->
          createDescriptorWait(name, WaitTarget.BUFFER_SPACE, firstArgument);
      case "ioctl", "pread64", "pwrite64", "fsync", "fdatasync", "getdents64" ->
          createDescriptorWait(name, WaitTarget.OTHER, firstArgument);
      case "poll", "ppoll" -> createMultiplexedWait(name, readPollDescriptors(syscall));
      case "select", "pselect6" -> createMultiplexedWait(name, readSelectDescriptors(syscall));
      case "epoll_wait", "epoll_pwait", "epoll_pwait2" ->
          createMultiplexedWait(name, readEpollDescriptors(firstArgument));
      default -> new SystemCall(name, WaitTarget.OTHER, "");
    };
  }

  /**
   * Returns the original name of a timed wait that was interrupted and continues as restart_syscall
   * with the same arguments.
   */
  private static String inferRestartedSyscall(String waitChannel) {
    return waitChannel.contains("futex")
        ? "futex"
        : waitChannel.contains("poll") ? "poll" : "nanosleep";
  }

  /**
   * Infers the wait target from the kernel function {@code waitChannel}, for a thread whose system
   * call arguments are unreadable.
   */
  @Nullable SystemCall inferFromWaitChannel(String waitChannel) {
    if (waitChannel.isEmpty()) {
      return null;
    }
    WaitTarget waitTarget = WaitTarget.OTHER;
    if (waitChannel.contains("futex")) {
      waitTarget = WaitTarget.THREAD;
    } else if (waitChannel.contains("nanosleep") || waitChannel.contains("pause")) {
      waitTarget = WaitTarget.TIMER;
    } else if (waitChannel.contains("accept")) {
      waitTarget = WaitTarget.CONNECTION;
    } else if (waitChannel.equals("do_wait")) {
      waitTarget = WaitTarget.CHILD_EXIT;
    } else if (waitChannel.contains("pipe_read")) {
      waitTarget = WaitTarget.INCOMING_DATA;
    } else if (waitChannel.matches(".*(poll|select|tty_read|wait_woken).*")) {
      waitTarget =
          descriptorResolver.hasTerminalOrListeningPort()
              ? WaitTarget.CONNECTION
              : WaitTarget.EVENTS;
    }
    return new SystemCall("", waitTarget, "");
  }

  private SystemCall createDescriptorWait(String name, WaitTarget waitTarget, int descriptor) {
    return new SystemCall(
        name, waitTarget, descriptorResolver.resolveDescriptor(descriptor).description());
  }

  private SystemCall createMultiplexedWait(String name, List<Integer> awaitedDescriptors) {
    for (int descriptor : awaitedDescriptors) {
      DescriptorTarget target = descriptorResolver.resolveDescriptor(descriptor);
      if (awaitedDescriptors.size() == 1
          || target.waitTarget() == WaitTarget.CONNECTION
          || target.waitTarget() == WaitTarget.STANDARD_INPUT) {
        return new SystemCall(name, target.waitTarget(), target.description());
      }
    }
    return awaitedDescriptors.isEmpty()
        ? new SystemCall(name, WaitTarget.TIMER, "")
        : new SystemCall(name, WaitTarget.EVENTS, awaitedDescriptors.size() + " descriptors");
  }

  private List<Integer> readPollDescriptors(SyscallState syscall) {
    ByteBuffer pollEntries =
        memory.readBytes(
            syscall.getArgument(0), clampDescriptorCount(syscall.getArgument(1)) * POLLFD_BYTES);
    List<Integer> awaitedDescriptors = new ArrayList<>();
    for (int offset = 0; offset + POLLFD_BYTES <= pollEntries.limit(); offset += POLLFD_BYTES) {
      if (pollEntries.getInt(offset) >= 0) {
        awaitedDescriptors.add(pollEntries.getInt(offset));
      }
    }
    return awaitedDescriptors;
  }

  private List<Integer> readSelectDescriptors(SyscallState syscall) {
    int descriptorCount = clampDescriptorCount(syscall.getArgument(0));
    BitSet bits =
        BitSet.valueOf(memory.readBytes(syscall.getArgument(1), (descriptorCount + 7) / 8));
    bits.or(BitSet.valueOf(memory.readBytes(syscall.getArgument(2), (descriptorCount + 7) / 8)));
    return bits.get(0, descriptorCount).stream().boxed().toList();
  }

  private List<Integer> readEpollDescriptors(int epollDescriptor) {
    List<Integer> awaitedDescriptors = new ArrayList<>();
    for (String line : process.readFile("fdinfo/" + epollDescriptor).split("\n", -1)) {
      if (line.startsWith("tfd:")) {
        awaitedDescriptors.add(Integer.valueOf(FileDescriptorResolver.splitFields(line)[1]));
      }
    }
    return awaitedDescriptors;
  }

  private static int clampDescriptorCount(long argument) {
    return Math.max(0, Math.min((int) argument, MAX_DESCRIPTOR_COUNT));
  }
}
