package io.stallwatch.collector;

import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.noClasses;
import static com.tngtech.archunit.library.dependencies.SlicesRuleDefinition.slices;
import static org.assertj.core.api.Assertions.assertThat;

import com.tngtech.archunit.core.domain.JavaClasses;
import com.tngtech.archunit.core.importer.ClassFileImporter;
import com.tngtech.archunit.lang.ArchRule;
import io.stallwatch.agent.Agent;
import io.stallwatch.capture.EvidenceCollector;
import io.stallwatch.collector.commands.Main;
import io.stallwatch.record.Snapshot;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Rules for the production classes of all modules. */
class ArchitectureTest {
  /** Selected by code source, so that test classes are excluded in any directory layout. */
  private static final JavaClasses PRODUCTION =
      new ClassFileImporter()
          .withImportOption(location -> !location.contains("/io/stallwatch/shaded/"))
          .importUrls(
              Stream.of(Snapshot.class, EvidenceCollector.class, Agent.class, Main.class)
                  .map(type -> type.getProtectionDomain().getCodeSource().getLocation())
                  .toList());

  /** The first pattern treats each package as a slice; the others merge subpackages. */
  @ParameterizedTest
  @ValueSource(strings = {"io.(**)", "io.stallwatch.(*)..", "io.stallwatch.(*).(*).."})
  void packagesHaveNoDependencyCycle(String slicePattern) {
    slices().matching(slicePattern).should().beFreeOfCycles().check(PRODUCTION);
  }

  @Test
  void onlyMetricsClassUsesTheMetricsLibraries() {
    noClasses()
        .that()
        .haveNameNotMatching(".*\\.Metrics(\\$.*)?")
        .should()
        .dependOnClassesThat()
        .resideInAnyPackage("io.micrometer..", "io.prometheus..")
        .check(PRODUCTION);
  }

  /** {@code controlCommand} does reach the package, which shows that the rule can fail. */
  @ParameterizedTest
  @CsvSource({
    "io.stallwatch.jni, ReportCommand",
    "io.stallwatch.capture, ReportCommand",
    "io.stallwatch.stacks, ReportCommand",
    "io.stallwatch.cudagdb, InspectCommand",
    "io.stallwatch.collector.health, CheckCommand",
    "com.sun.jna.., CheckCommand"
  })
  void serveCannotReachNativeOrDebuggerCode(String forbiddenPackage, String controlCommand) {
    createUnreachableRule("ServeCommand", forbiddenPackage).check(PRODUCTION);

    assertThat(
            createUnreachableRule(controlCommand, forbiddenPackage)
                .evaluate(PRODUCTION)
                .hasViolation())
        .as("%s reaches %s", controlCommand, forbiddenPackage)
        .isTrue();
  }

  private static ArchRule createUnreachableRule(String command, String forbiddenPackage) {
    return noClasses()
        .that()
        .haveFullyQualifiedName(Main.class.getPackageName() + "." + command)
        .should()
        .transitivelyDependOnClassesThat()
        .resideInAPackage(forbiddenPackage);
  }
}
