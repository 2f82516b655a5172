package io.stallwatch.analysis.deadlock;

import static org.assertj.core.api.Assertions.assertThat;

import io.stallwatch.analysis.TestData;
import io.stallwatch.analysis.deadlock.WaitGraph.Edge;
import io.stallwatch.analysis.deadlock.WaitGraph.EdgeKind;
import io.stallwatch.analysis.thread.JobThread;
import io.stallwatch.analysis.thread.ThreadStateClassifier;
import io.stallwatch.evidence.Evidence;
import io.stallwatch.evidence.Evidence.JavaThread;
import io.stallwatch.record.Layout;
import io.stallwatch.record.ProcessSummary;
import io.stallwatch.record.Snapshot;
import io.stallwatch.record.StoredFixtures;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.EnumSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.constraints.IntRange;
import net.jqwik.api.statistics.Statistics;

/** Compares the result of deadlock detection with the simulated outcome of random programs. */
class DeadlockDetectionTest {
  private final ProcessSummary processSummary = StoredFixtures.readSnapshot().summary();

  private final Set<EdgeKind> observedEdgeKinds = EnumSet.noneOf(EdgeKind.class);

  DeadlockDetectionTest() throws IOException {}

  @Property(seed = "1", tries = 5000)
  void reportsOnlyThreadsThatNeverProgress(
      @ForAll long seed, @ForAll @IntRange(max = 8) int retainedOperationCount) {
    GpuProgramModel model = new GpuProgramModel(seed);
    Map<Integer, Integer> progressAtDetection = new HashMap<>();
    do {
      for (Edge edge :
          model.buildWaitGraph(processSummary, retainedOperationCount).findDeadlock()) {
        progressAtDetection.putIfAbsent(
            (int) edge.waiterNodeId(),
            model.getRemainingStepCounts().get((int) edge.waiterNodeId()));
      }
    } while (model.runStep());

    progressAtDetection.forEach(
        (thread, remainingSteps) ->
            assertThat(model.getRemainingStepCounts().get(thread))
                .isPositive()
                .isEqualTo(remainingSteps));
    Statistics.label("none")
        .collect(progressAtDetection.isEmpty())
        .coverage(coverage -> coverage.check(false).percentage(percentage -> percentage > 10));
  }

  @Property(seed = "1", tries = 5000)
  void reportsDeadlockIfAndOnlyIfProgramCannotFinish(@ForAll long seed) {
    GpuProgramModel model = new GpuProgramModel(seed);
    while (model.runStep()) {}
    List<Edge> cycle = model.buildWaitGraph(processSummary, Integer.MAX_VALUE).findDeadlock();

    assertThat(cycle.isEmpty())
        .isEqualTo(
            model.getRemainingStepCounts().stream()
                .allMatch(remainingSteps -> remainingSteps == 0));
    Statistics.label("end")
        .collect(
            cycle.isEmpty()
                ? "finishes"
                : cycle.get(0).waiterSlot() == Layout.NONE ? "locks" : "gpu")
        .coverage(
            coverage ->
                List.of("finishes", "locks", "gpu")
                    .forEach(
                        outcome ->
                            coverage.check(outcome).percentage(percentage -> percentage > 2)));
  }

  private List<JobThread> findHostCycle(List<JavaThread> javaThreads, HostProgramModel model) {
    Snapshot snapshot =
        TestData.createSnapshot(processSummary, List.of(), Map.of(), Map.of(), null, List.of());
    Evidence evidence =
        new Evidence(javaThreads, model.captureHostThreads(), List.of(), Map.of(), List.of());
    ThreadStateClassifier classifier =
        new ThreadStateClassifier(snapshot, JobThread.mergeThreads(snapshot, evidence));
    List<Edge> cycle = new WaitGraph(snapshot, classifier).findDeadlock();
    cycle.forEach(edge -> observedEdgeKinds.add(edge.kind()));
    return cycle.stream().map(edge -> classifier.findThread(edge.waiterNodeId())).toList();
  }

  /**
   * The helper samples the native threads {@code stepsBetweenSamples} steps after the Java thread
   * dump.
   */
  @Property(seed = "1", tries = 10_000)
  void reportsNoFalseDeadlockFromSkewedSamples(
      @ForAll long seed, @ForAll @IntRange(max = 12) int stepsBetweenSamples) {
    HostProgramModel model = new HostProgramModel(seed);
    Deque<List<JavaThread>> dumps = new ArrayDeque<>();
    Map<Integer, Long> progressAtDetection = new HashMap<>();
    do {
      dumps.add(model.captureJavaThreads());
      for (JobThread thread :
          findHostCycle(dumps.size() > stepsBetweenSamples ? dumps.pop() : dumps.peek(), model)) {
        progressAtDetection.putIfAbsent(thread.getTid(), model.getStepCount(thread.getTid()));
      }
    } while (model.runStep());

    progressAtDetection.forEach(
        (thread, stepCount) -> assertThat(model.getStepCount(thread)).isEqualTo(stepCount));
    assertThat(progressAtDetection.isEmpty() || !model.hasFinished()).isTrue();
  }

  @Property(seed = "1", tries = 5000)
  void detectsEveryKindOfHostDeadlock(@ForAll long seed) {
    HostProgramModel model = new HostProgramModel(seed);
    while (model.runStep()) {}
    observedEdgeKinds.clear();

    assertThat(findHostCycle(model.captureJavaThreads(), model).isEmpty())
        .isEqualTo(model.hasFinished());
    for (EdgeKind edgeKind : EnumSet.complementOf(EnumSet.of(EdgeKind.GPU))) {
      Statistics.label(edgeKind.name())
          .collect(observedEdgeKinds.contains(edgeKind))
          .coverage(coverage -> coverage.check(true).count(count -> count > 20));
    }
  }
}
