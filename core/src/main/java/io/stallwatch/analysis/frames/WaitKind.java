package io.stallwatch.analysis.frames;

/** The activity or wait of a thread. The declaration order has no meaning. */
public enum WaitKind {
  PEERS("peers", 270, Category.SELF_EXPLANATORY, "waits for the other ranks"),
  RETRY("retry", 260, Category.SELF_EXPLANATORY, "retries a call that fails"),
  UNINTERRUPTIBLE_SLEEP(
      "kernel", 250, Category.SELF_EXPLANATORY, "is in uninterruptible sleep in the Linux kernel"),

  SPIN("spin", 240, Category.SPECIFIC, "spins"),
  PERMIT("permit", 230, Category.SPECIFIC, "waits for a permit"),
  LOCK("lock", 220, Category.SPECIFIC, "waits for a lock"),
  READ("read", 210, Category.SPECIFIC, "waits for data"),
  WRITE("write", 200, Category.SPECIFIC, "waits for its data to be read"),
  QUEUE_FULL("queue-full", 190, Category.SPECIFIC, "is blocked on a full queue"),
  BARRIER("barrier", 180, Category.SPECIFIC, "waits at a barrier"),
  OPENMP("openmp", 170, Category.SPECIFIC, "waits for an OpenMP lock or barrier"),

  RESULT("result", 160, Category.DEPENDENT, "waits for a result"),
  INPUT("input", 150, Category.DEPENDENT, "waits for its next input"),
  CHILD("child", 140, Category.DEPENDENT, "waits for a child process"),
  GPU("gpu", 130, Category.DEPENDENT, "waits for the GPU"),
  CALL("call", 120, Category.DEPENDENT, "is blocked in a call"),

  QUEUE_EMPTY("queue-empty", 110, Category.AMBIGUOUS, "waits on an empty queue"),
  SIGNAL("signal", 100, Category.AMBIGUOUS, "waits for another thread's signal"),
  EVENTS("events", 90, Category.AMBIGUOUS, "waits for a message"),
  JOIN("join", 80, Category.AMBIGUOUS, "waits for a thread to exit"),
  SLEEP("sleep", 70, Category.AMBIGUOUS, "sleeps"),
  RUNNING("running", 60, Category.AMBIGUOUS, "is running"),
  UNKNOWN("unknown", 50, Category.AMBIGUOUS, "could not be sampled"),

  POOL("pool", 40, Category.IDLE, "waits for a task"),
  REQUEST("request", 30, Category.IDLE, "waits for a request"),
  REPL("prompt", 20, Category.IDLE, "waits for interactive input"),
  TERMINATED("ended", 10, Category.IDLE, "has exited");

  private enum Category {
    /** The thread is in a task, and no other thread of the process can be the cause. */
    SELF_EXPLANATORY,
    /** The thread is in a task, and the wait itself identifies the problem. */
    SPECIFIC,
    /** The thread is in a task, and the state of the producer is more informative than the wait. */
    DEPENDENT,
    /** Only the other threads show whether the process is in a task. */
    AMBIGUOUS,
    /** The thread has no task. */
    IDLE
  }

  private final String id;
  private final int priority;
  private final Category category;
  private final String description;

  WaitKind(String id, int priority, Category category, String description) {
    this.id = id;
    this.priority = priority;
    this.category = category;
    this.description = description;
  }

  /** Returns the stable name that fixtures use. */
  public String getId() {
    return id;
  }

  /**
   * Returns the priority. A higher priority is reported first, and takes precedence if several
   * rules match one frame.
   */
  public int getPriority() {
    return priority;
  }

  /** Returns the predicate that follows a thread's name in a report. */
  public String getDescription() {
    return description;
  }

  public boolean isSelfExplanatory() {
    return category == Category.SELF_EXPLANATORY;
  }

  /** Returns true if the wait identifies the problem without the state of other threads. */
  public boolean isSpecific() {
    return isSelfExplanatory() || category == Category.SPECIFIC;
  }

  public boolean isInTask() {
    return isSpecific() || category == Category.DEPENDENT;
  }

  public boolean isIdle() {
    return category == Category.IDLE;
  }

  /** Returns true for the waits in which background threads are normally blocked. */
  public boolean isNotificationWait() {
    return this == QUEUE_EMPTY || this == SIGNAL || this == EVENTS;
  }

  /** Returns true if only another thread of the process can end the wait. */
  public boolean isStarved() {
    return switch (this) {
      case PERMIT, LOCK, QUEUE_FULL, BARRIER, OPENMP, RESULT -> true;
      default -> false;
    };
  }
}
