package io.stallwatch;

import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.classes;
import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.noClasses;
import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.noMethods;

import com.tngtech.archunit.core.domain.JavaClasses;
import com.tngtech.archunit.core.domain.JavaModifier;
import com.tngtech.archunit.core.importer.ClassFileImporter;
import io.stallwatch.agent.Agent;
import io.stallwatch.capture.EvidenceCollector;
import io.stallwatch.record.Snapshot;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** Rules for the agent jar's three modules. The collector's test checks for package cycles. */
class ArchitectureTest {
  /** Selected by code source, so that test classes are excluded in any directory layout. */
  private static final JavaClasses PRODUCTION_CLASSES =
      new ClassFileImporter()
          .importUrls(
              Stream.of(Snapshot.class, EvidenceCollector.class, Agent.class)
                  .map(type -> type.getProtectionDomain().getCodeSource().getLocation())
                  .toList());

  @Test
  void restrictsRecordAndTextPackagesToJdkDependencies() {
    classes()
        .that()
        .resideInAnyPackage("..record", "io.stallwatch.text")
        .should()
        .onlyDependOnClassesThat()
        .resideInAnyPackage("..record", "io.stallwatch.text", "java..", "org.jspecify..")
        .check(PRODUCTION_CLASSES);
  }

  @Test
  void forbidsIoInAnalysis() {
    noClasses()
        .that()
        .resideInAnyPackage("..analysis..", "..evidence")
        .should()
        .dependOnClassesThat()
        .resideInAnyPackage("java.io..", "java.nio..", "java.lang.management..")
        .check(PRODUCTION_CLASSES);
  }

  @Test
  void restrictsSubprocessesToStackToolsAndCudaGdb() {
    noClasses()
        .that()
        .resideOutsideOfPackages("..stacks", "..cudagdb")
        .should()
        .dependOnClassesThat()
        .belongToAnyOf(ProcessBuilder.class, Process.class)
        .check(PRODUCTION_CLASSES);
  }

  @Test
  void restrictsNativeMethodsToJniAndJCudaPackages() {
    noMethods()
        .that()
        .areDeclaredInClassesThat()
        .resideOutsideOfPackages("..jni", "..jcuda")
        .should()
        .haveModifier(JavaModifier.NATIVE)
        .check(PRODUCTION_CLASSES);
  }

  @Test
  void restrictsHooksToJdkDependencies() {
    classes()
        .that()
        .haveSimpleName("JCudaHooks")
        .should()
        .onlyDependOnClassesThat()
        .resideInAnyPackage("java..", "org.jspecify..")
        .check(PRODUCTION_CLASSES);
  }

  @Test
  void forbidsJdkLogging() {
    noClasses()
        .should()
        .dependOnClassesThat()
        .resideInAnyPackage("java.util.logging..")
        .orShould()
        .callMethod(System.class, "getLogger", String.class)
        .check(PRODUCTION_CLASSES);
  }
}
