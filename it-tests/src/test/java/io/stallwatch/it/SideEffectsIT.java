package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.api.Test;

/** Warnings, reports and signal wrappers do not change the exit status of a healthy job. */
@Simulated
class SideEffectsIT extends ForkingTest {
  private static final String OPTIONS = "timeout=500ms";

  @Test
  void preservesChainingHandlerInstalledDuringStall() {
    ProcessRun run =
        createLaunch()
            .startMonitored(OPTIONS, TestEnvironment.getStagedPath("native/side_effects"), "chain");

    assertThat(run.assertExitCode(0).getLogLines("stall")).hasSize(2);
  }

  @Test
  void leavesNoOrphanToLauncherThatIsPidOne() {
    Namespaces.requireRoot();
    ProcessRun run =
        createLaunch()
            .addWrapper("unshare", "--pid", "--fork", "--mount-proc", "--kill-child")
            .startMonitored(
                OPTIONS, TestEnvironment.getStagedPath("native/side_effects"), "launcher");

    assertThat(run.assertExitCode(0).readReport("stall").path("call").asText())
        .isEqualTo("cuCtxSynchronize");
  }

  @Test
  void survivesWarningWrittenToClosedPipe() {
    // Without its settings file, each process prints a warning before main.
    String script =
        """
        import os, subprocess, sys
        reader, writer = os.pipe()
        os.close(reader)
        core = os.environ["_STALLWATCH_CORE"]
        os.symlink(core, "core.so")
        environment = dict(os.environ, _STALLWATCH_SETTINGS="missing")
        environment["LD_PRELOAD"] = environment["_STALLWATCH_CORE"] = os.path.abspath("core.so")
        subprocess.run(["true"], env=environment, check=True)
        subprocess.run(["true"], env=environment, stderr=writer, check=True)
        """;

    assertThat(
            createLaunch()
                .startMonitored("", "python3", "-c", script)
                .assertExitCode(0)
                .getStderr())
        .contains("stallwatch: not monitoring");
  }
}
