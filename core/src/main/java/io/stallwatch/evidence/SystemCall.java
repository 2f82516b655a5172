package io.stallwatch.evidence;

/**
 * The system call in which a thread is blocked.
 *
 * @param name the system call name; empty if only the wait channel is known
 * @param resource the awaited resource, such as "pipe:[1234]", or empty
 */
public record SystemCall(String name, WaitTarget waitTarget, String resource) {
  /** The event that can complete the system call. */
  public enum WaitTarget {
    /** The call waits for a timer or a signal. */
    TIMER,
    /** The call waits on a futex for another thread. */
    THREAD,
    /** The exit of a child process. */
    CHILD_EXIT,
    /** The call waits for a new connection to a listening socket. */
    CONNECTION,
    /** Input on standard input or a terminal. */
    STANDARD_INPUT,
    /** Data on an accepted connection, or readiness of any of several descriptors. */
    EVENTS,
    /** The call waits for data from the peer of a pipe or a socket. */
    INCOMING_DATA,
    /** Free buffer space in a pipe or a socket. */
    BUFFER_SPACE,
    /** The call waits for a file lock or a System V semaphore. */
    LOCK,
    OTHER
  }

  public String formatDescription() {
    return resource.isEmpty() ? name : name.isEmpty() ? resource : name + " on " + resource;
  }
}
