package io.stallwatch.jvm;

import io.stallwatch.evidence.Evidence.Blocker;
import java.util.HashMap;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import javax.management.DynamicMBean;
import javax.management.JMException;

/**
 * Finds the threads that wait for another thread to initialize a class. Java reports them as
 * RUNNABLE, and only HotSpot's text thread dump names the class. A class is initialized once, so a
 * wait in that dump persists while the same thread is initializing the class.
 */
final class ClassInitWaitDetector {
  /** Matches a thread header, or the class initialization line below the thread's top frame. */
  private static final Pattern DUMP_LINE_PATTERN =
      Pattern.compile(
          "^(?:\".*\" #(\\d{1,18}) .*|\t- waiting on the Class initialization monitor for (\\S+))$",
          Pattern.MULTILINE);

  private final HotSpotReader hotSpot;
  private final Map<String, Long> initialOwners;
  private final Map<Long, String> classNamesByWaiter;

  ClassInitWaitDetector(HotSpotReader hotSpot) {
    this.hotSpot = hotSpot;
    initialOwners = hotSpot.readInitializingClasses();
    classNamesByWaiter = parseWaiters(runThreadPrint());
  }

  /** Returns the class whose initialization each thread in {@code dump} waits for, by thread id. */
  static Map<Long, String> parseWaiters(String dump) {
    Map<Long, String> classNamesByWaiter = new HashMap<>();
    long threadId = -1;
    for (Matcher matcher = DUMP_LINE_PATTERN.matcher(dump); matcher.find(); ) {
      if (matcher.group(1) != null) {
        threadId = Long.parseLong(matcher.group(1));
      } else {
        classNamesByWaiter.put(threadId, matcher.group(2));
      }
    }
    return classNamesByWaiter;
  }

  private static String runThreadPrint() {
    try {
      return JdkInternals.getDiagnosticCommandBean() instanceof DynamicMBean commands
          ? String.valueOf(
              commands.invoke(
                  "threadPrint",
                  new Object[] {new String[0]},
                  new String[] {String[].class.getName()}))
          : "";
    } catch (JMException e) {
      return "";
    }
  }

  /**
   * Returns the waits whose initializing thread is unchanged since construction, keyed by the
   * waiting thread's id.
   */
  Map<Long, Blocker> findCurrentBlockers() {
    Map<Long, Blocker> blockers = new HashMap<>();
    Map<String, Long> owners =
        classNamesByWaiter.isEmpty() ? Map.of() : hotSpot.readInitializingClasses();
    Map<Long, Long> threadIdsByAddress = new HashMap<>();
    JvmThreads.listPlatformThreads()
        .forEach(
            thread ->
                threadIdsByAddress.put(JdkInternals.getThreadAddress(thread), thread.getId()));
    classNamesByWaiter.forEach(
        (waiterId, className) -> {
          Long ownerAddress = owners.get(className);
          if (ownerAddress != null && ownerAddress.equals(initialOwners.get(className))) {
            long ownerId = threadIdsByAddress.getOrDefault(ownerAddress, -1L);
            boolean certain = ownerId >= 0 && ownerId != waiterId;
            blockers.put(
                waiterId,
                new Blocker(
                    "the initialization of class " + className,
                    ownerId,
                    false,
                    certain,
                    Blocker.Kind.CLASS_INITIALIZATION));
          }
        });
    return blockers;
  }
}
