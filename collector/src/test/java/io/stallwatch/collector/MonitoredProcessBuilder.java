package io.stallwatch.collector;

import io.stallwatch.analysis.cause.Cause;
import io.stallwatch.collector.node.DiagnosisSummary;
import io.stallwatch.collector.node.MonitoredProcess;
import io.stallwatch.collector.node.RecordOrigin;
import io.stallwatch.collector.node.ScanResult;
import io.stallwatch.job.Job;
import java.util.List;

/** Builds a variant of a process that a scan read from a stored record. */
public final class MonitoredProcessBuilder {
  private final MonitoredProcess originalProcess;
  private String user;
  private boolean isAlive;
  private String state;
  private Job job;
  private DiagnosisSummary diagnosis;

  public MonitoredProcessBuilder(ScanResult scan, int pid) {
    originalProcess =
        scan.processes().stream()
            .filter(process -> process.getPid() == pid)
            .findFirst()
            .orElseThrow();
    user = originalProcess.getUserName();
    state = originalProcess.state();
    job = originalProcess.job();
    diagnosis = originalProcess.diagnosis();
  }

  public MonitoredProcessBuilder setUser(String user) {
    this.user = user;
    return this;
  }

  public MonitoredProcessBuilder setLiveState(String state) {
    this.state = state;
    isAlive = true;
    return this;
  }

  public MonitoredProcessBuilder setJob(String jobId, String jobName) {
    job = new Job(job.scheduler(), jobId, jobName, job.step(), job.rank(), job.restartCount());
    return this;
  }

  public MonitoredProcessBuilder setDiagnosis(Cause cause, String kernelName) {
    diagnosis = new DiagnosisSummary(cause, List.of(kernelName), true, false);
    return this;
  }

  public MonitoredProcess buildProcess() {
    return new MonitoredProcess(
        originalProcess.recordPath(),
        new RecordOrigin("", () -> user, 0),
        isAlive,
        state,
        job,
        originalProcess.summary(),
        state.equals("running") ? null : diagnosis,
        null);
  }
}
