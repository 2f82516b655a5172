package io.stallwatch.stacks;

import io.stallwatch.evidence.SystemCall.WaitTarget;
import io.stallwatch.procfs.ProcDirectory;
import java.net.InetAddress;
import java.net.UnknownHostException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.StringTokenizer;

/**
 * Resolves the file descriptors of a process to the files, terminals and sockets that they refer
 * to.
 */
final class FileDescriptorResolver {
  /**
   * The target of a file descriptor. {@code waitTarget} is the event that a blocking read waits
   * for.
   */
  record DescriptorTarget(WaitTarget waitTarget, String description) {}

  private static final String TCP_LISTEN = "0A";
  private static final String UNIX_LISTEN_FLAGS = "00010000";

  private final ProcDirectory process;
  private final Map<Integer, DescriptorTarget> targetsByDescriptor = new HashMap<>();
  private final Map<String, String[]> tcpRowsByInode = new HashMap<>();
  private final Map<String, String[]> unixRowsByInode = new HashMap<>();
  private final Set<String> listeningPorts = new HashSet<>();
  private boolean socketsRead;

  FileDescriptorResolver(ProcDirectory process) {
    this.process = process;
  }

  DescriptorTarget resolveDescriptor(int descriptor) {
    return targetsByDescriptor.computeIfAbsent(descriptor, this::readTarget);
  }

  private DescriptorTarget readTarget(int descriptor) {
    String linkTarget = process.readLink("fd/" + descriptor);
    if (descriptor == 0 || isTerminal(linkTarget)) {
      return new DescriptorTarget(
          WaitTarget.STANDARD_INPUT, descriptor == 0 ? "standard input" : linkTarget);
    }
    if (linkTarget.startsWith("socket:[")) {
      return resolveSocket(linkTarget);
    }
    return new DescriptorTarget(
        linkTarget.startsWith("anon_inode:") ? WaitTarget.EVENTS : WaitTarget.INCOMING_DATA,
        linkTarget);
  }

  private static boolean isTerminal(String linkTarget) {
    return linkTarget.startsWith("/dev/pts/") || linkTarget.startsWith("/dev/tty");
  }

  /** Returns true if the process has a terminal as standard input, or a listening TCP socket. */
  boolean hasTerminalOrListeningPort() {
    for (int descriptor : process.listNumericEntries("fd")) {
      DescriptorTarget target = resolveDescriptor(descriptor);
      if (target.waitTarget() == WaitTarget.CONNECTION
          && target.description().startsWith("port ")) {
        return true;
      }
    }
    return isTerminal(process.readLink("fd/0"));
  }

  private DescriptorTarget resolveSocket(String linkTarget) {
    readSockets();
    String inode = linkTarget.substring("socket:[".length(), linkTarget.length() - 1);
    String[] row = tcpRowsByInode.get(inode);
    if (row != null && row[3].equals(TCP_LISTEN)) {
      return new DescriptorTarget(WaitTarget.CONNECTION, "port " + parsePort(row[1]));
    }
    if (row != null) {
      return listeningPorts.contains(parsePort(row[1]))
          ? new DescriptorTarget(WaitTarget.EVENTS, "the socket from " + formatEndpoint(row[2]))
          : new DescriptorTarget(
              WaitTarget.INCOMING_DATA, "the socket to " + formatEndpoint(row[2]));
    }
    row = unixRowsByInode.get(inode);
    if (row != null && row[3].equals(UNIX_LISTEN_FLAGS)) {
      return new DescriptorTarget(WaitTarget.CONNECTION, linkTarget);
    }
    // Only the accepted end of a Unix socket connection has the listener's path.
    return new DescriptorTarget(
        row != null && row.length > 7 ? WaitTarget.EVENTS : WaitTarget.INCOMING_DATA, linkTarget);
  }

  private void readSockets() {
    if (socketsRead) {
      return;
    }
    socketsRead = true;
    Set<String> descriptorLinks = new HashSet<>();
    for (int descriptor : process.listNumericEntries("fd")) {
      descriptorLinks.add(process.readLink("fd/" + descriptor));
    }
    for (String table : List.of("net/tcp", "net/tcp6", "net/unix")) {
      boolean isUnix = table.endsWith("unix");
      int inodeColumn = isUnix ? 6 : 9;
      for (String line : process.readFile(table).split("\n", -1)) {
        String[] row = splitFields(line);
        if (row.length > inodeColumn
            && descriptorLinks.contains("socket:[" + row[inodeColumn] + "]")) {
          (isUnix ? unixRowsByInode : tcpRowsByInode).put(row[inodeColumn], row);
          if (!isUnix && row[3].equals(TCP_LISTEN)) {
            listeningPorts.add(parsePort(row[1]));
          }
        }
      }
    }
  }

  static String[] splitFields(String line) {
    StringTokenizer tokens = new StringTokenizer(line);
    String[] fields = new String[tokens.countTokens()];
    for (int i = 0; i < fields.length; i++) {
      fields[i] = tokens.nextToken();
    }
    return fields;
  }

  private static String parsePort(String endpoint) {
    return String.valueOf(Integer.parseInt(endpoint.substring(endpoint.indexOf(':') + 1), 16));
  }

  /**
   * Formats {@code hexEndpoint} as address:port. Linux prints the address as 32-bit words in native
   * byte order.
   */
  private static String formatEndpoint(String hexEndpoint) {
    ByteBuffer address =
        ByteBuffer.allocate(hexEndpoint.indexOf(':') / 2).order(ByteOrder.nativeOrder());
    for (int offset = 0; address.hasRemaining(); offset += 8) {
      address.putInt(Integer.parseUnsignedInt(hexEndpoint, offset, offset + 8, 16));
    }
    try {
      return InetAddress.getByAddress(address.array()).getHostAddress()
          + ":"
          + parsePort(hexEndpoint);
    } catch (UnknownHostException e) {
      return hexEndpoint;
    }
  }
}
