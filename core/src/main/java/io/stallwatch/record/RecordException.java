package io.stallwatch.record;

import java.io.IOException;

/** Signals that a file cannot be read as a flight record. */
public final class RecordException extends IOException {
  private static final long serialVersionUID = 1;

  /** The reason why the file cannot be read. */
  public enum Reason {
    /** The file is truncated, or is still being created. */
    INCOMPLETE("incomplete"),
    CORRUPT("corrupt"),
    NEWER_VERSION("newer_version"),
    NOT_A_FILE("not_a_file"),
    UNREADABLE("unreadable");

    private final String externalName;

    Reason(String externalName) {
      this.externalName = externalName;
    }

    public String getExternalName() {
      return externalName;
    }
  }

  private final Reason reason;

  public RecordException(Reason reason, String message) {
    super(message);
    this.reason = reason;
  }

  public Reason getReason() {
    return reason;
  }
}
