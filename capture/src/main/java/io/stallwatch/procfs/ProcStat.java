package io.stallwatch.procfs;

import java.util.List;

/** The fields of a /proc stat file after the command name. The state has index 0. */
public record ProcStat(List<String> fields) {
  public static final int PARENT_PID_INDEX = 1;
  public static final int USER_TICKS_INDEX = 11;
  public static final int CHILD_USER_TICKS_INDEX = 13;
  public static final int START_TIME_INDEX = 19;

  /** Parses {@code text}, whose command name may contain any character. */
  public static ProcStat parseText(String text) {
    return new ProcStat(List.of(text.substring(text.lastIndexOf(')') + 1).strip().split(" ", -1)));
  }

  /** Returns false for a zombie, and for the empty file of a task that no longer exists. */
  public boolean isAlive() {
    return fields.size() > USER_TICKS_INDEX + 1 && !fields.get(0).equals("Z");
  }

  /** Returns the field at {@code index}, or 0 if it is missing. */
  public long getLong(int index) {
    return fields.size() > index ? Long.parseLong(fields.get(index)) : 0;
  }

  /** Returns the user time at {@code userIndex} plus the system time that follows it, in ticks. */
  public long getCpuTicks(int userIndex) {
    return getLong(userIndex) + getLong(userIndex + 1);
  }
}
