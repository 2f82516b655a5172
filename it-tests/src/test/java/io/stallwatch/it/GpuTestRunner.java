package io.stallwatch.it;

import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.junit.platform.engine.TestExecutionResult;
import org.junit.platform.engine.TestExecutionResult.Status;
import org.junit.platform.engine.discovery.ClassNameFilter;
import org.junit.platform.engine.discovery.DiscoverySelectors;
import org.junit.platform.engine.support.descriptor.MethodSource;
import org.junit.platform.launcher.EngineFilter;
import org.junit.platform.launcher.MethodFilter;
import org.junit.platform.launcher.TagFilter;
import org.junit.platform.launcher.TestExecutionListener;
import org.junit.platform.launcher.TestIdentifier;
import org.junit.platform.launcher.core.LauncherDiscoveryRequestBuilder;
import org.junit.platform.launcher.core.LauncherFactory;

/** Runs the GPU tests without Maven, and prints a table of results. */
public final class GpuTestRunner implements TestExecutionListener {
  /** The numbers of passed, skipped and failed tests, by class name. */
  private final Map<String, int[]> countsByClass = new TreeMap<>();

  private GpuTestRunner() {}

  /**
   * Takes regular expressions that match part of "Class#method". With no arguments, runs all tests.
   */
  public static void main(String[] arguments) {
    GpuTestRunner runner = new GpuTestRunner();
    LauncherFactory.create()
        .execute(
            LauncherDiscoveryRequestBuilder.request()
                .selectors(DiscoverySelectors.selectPackage(GpuTestRunner.class.getPackageName()))
                .filters(
                    EngineFilter.includeEngines("junit-jupiter"),
                    ClassNameFilter.includeClassNamePatterns(".*IT"),
                    MethodFilter.includeMethodNamePatterns(
                        ".*(" + String.join("|", arguments) + ").*"),
                    TestEnvironment.HAS_GPU
                        ? TagFilter.excludeTags("simulated")
                        : TagFilter.excludeTags("simulated", "gpu"))
                .build(),
            runner);
    System.out.println(
        TestEnvironment.HAS_GPU ? "On the real driver:" : "No GPU here. On the SIMULATED driver:");
    System.out.printf("%-26s %7s %7s %7s%n", "", "passed", "skipped", "failed");
    runner.countsByClass.forEach(
        (name, statusCounts) ->
            System.out.printf(
                "%-26s %7d %7d %7d%n", name, statusCounts[0], statusCounts[1], statusCounts[2]));
    System.exit(
        runner.countsByClass.isEmpty()
                || runner.countsByClass.values().stream()
                    .anyMatch(statusCounts -> statusCounts[2] > 0)
            ? 1
            : 0);
  }

  @Override
  public synchronized void executionFinished(TestIdentifier test, TestExecutionResult result) {
    if (test.isTest() || result.getThrowable().isPresent()) {
      MethodSource method =
          test.getSource().orElse(null) instanceof MethodSource source ? source : null;
      String className =
          method == null ? test.getDisplayName() : method.getJavaClass().getSimpleName();
      countsByClass
          .computeIfAbsent(className, name -> new int[3])[
          List.of(Status.SUCCESSFUL, Status.ABORTED, Status.FAILED).indexOf(result.getStatus())]++;
      result
          .getThrowable()
          .ifPresent(
              cause ->
                  System.out.println(
                      result.getStatus()
                          + " "
                          + className
                          + " "
                          + (method == null ? "" : method.getMethodName())
                          + " "
                          + test.getDisplayName()
                          + ": "
                          + cause));
    }
  }
}
