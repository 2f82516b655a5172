package io.stallwatch.report;

/** The relation of a thread to a report's incident. The declaration order has no meaning. */
public enum ThreadRole {
  INCIDENT("incident", 70),
  DEADLOCKED("deadlocked", 60),
  QUEUED("queued", 50),
  HOOK("hook", 40),
  GPU("gpu", 30),
  OTHER("other", 20),
  CHILD("child", 10);

  private final String externalName;
  private final int priority;

  ThreadRole(String externalName, int priority) {
    this.externalName = externalName;
    this.priority = priority;
  }

  /** Returns the value of a thread's "role" in JSON reports. It never changes. */
  String getExternalName() {
    return externalName;
  }

  /** Returns the sort priority. A thread with a higher priority is listed first. */
  int getPriority() {
    return priority;
  }
}
