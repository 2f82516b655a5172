package io.stallwatch.analysis.cause;

/** The causes that the analysis can find. docs/reports.md describes them. */
public enum CauseId {
  UNINTERRUPTIBLE_SLEEP("asleep-in-kernel"),
  BLOCKED_CALLBACK("blocked-callback"),
  BLOCKED_LOCK("blocked-lock"),
  CHILD_WAIT("child-wait"),
  COMPILING("compiling"),
  CONTAINED_FAULT("contained-fault"),
  CRASH("crash"),
  DEADLOCK("deadlock"),
  EXIT_HANDLER("exit-handler"),
  EXTERNAL_DEVICE("external-device"),
  FAILED_CALL("failed-call"),
  UNRESPONSIVE_EXIT("frozen-exit"),
  HARDWARE("hardware"),
  HOST_HANG("idle-host"),
  ILLEGAL_ADDRESS("illegal-address"),
  KERNEL_FAULT("kernel-fault"),
  KERNEL_RUNNING("kernel-running"),
  LOAD_BLOCKED_BY_KERNEL("load-behind-kernel"),
  MPS_TERMINATED("mps-terminated"),
  NO_CODE_FOR_GPU("no-code-for-gpu"),
  NO_INPUT("no-input"),
  NONE("none"),
  PEER_WAIT("peer-wait"),
  PINNED_ARRAY("pinned-array"),
  QUEUED("queued"),
  RETRY_LOOP("retry-loop"),
  SHARED_GPU_FAULT("shared-gpu-fault"),
  SHUTDOWN_HOOK("shutdown-hook"),
  UNRESPONSIVE_PEER("silent-peer"),
  SLOW_CALL("slow-call"),
  SPIN("spin"),
  STARVED("starved"),
  TOOLKIT_MISMATCH("toolkit-mismatch"),
  TRANSFER("transfer"),
  UNKNOWN("unknown"),
  VALUE_WAIT("value-wait"),
  WAIT_CYCLE("wait-cycle");

  private final String externalName;

  CauseId(String externalName) {
    this.externalName = externalName;
  }

  /** Returns the id in JSON reports, flight records and metrics. It never changes. */
  public String getExternalName() {
    return externalName;
  }
}
