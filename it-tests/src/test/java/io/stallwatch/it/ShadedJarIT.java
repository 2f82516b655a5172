package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.PrintWriter;
import java.io.StringWriter;
import java.util.List;
import java.util.spi.ToolProvider;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Checks that the steps that reduce the size of the jars remove nothing that is needed. */
@Simulated
class ShadedJarIT {
  /** The agent jar omits JSpecify's annotations, which shows that jdeps finds missing classes. */
  @Test
  void agentJarContainsEveryReferencedClassExceptAnnotations() {
    List<String> missingClasses =
        runJdkTool("jdeps", "--missing-deps", getJarPath("stallwatch-agent.jar"))
            .lines()
            .filter(line -> line.startsWith(" "))
            .map(line -> line.replaceAll(".*-> +(\\S+).*", "$1"))
            .distinct()
            .toList();

    assertThat(missingClasses)
        .isNotEmpty()
        .allSatisfy(name -> assertThat(name).startsWith("org.jspecify.annotations."));
  }

  @ParameterizedTest
  @ValueSource(strings = {"stallwatch-agent.jar", "stallwatch.jar"})
  void classesHaveLineNumbersButNoLocalVariableTables(String jarName) {
    assertThat(runJdkTool("javap", "-l", "-cp", getJarPath(jarName), "io.stallwatch.format.Json"))
        .contains("Compiled from \"Json.java\"", "LineNumberTable")
        .doesNotContain("LocalVariableTable");
  }

  private static String getJarPath(String jarName) {
    return TestEnvironment.INSTALL_DIRECTORY.resolve("lib").resolve(jarName).toString();
  }

  private static String runJdkTool(String toolName, String... arguments) {
    StringWriter output = new StringWriter();
    PrintWriter writer = new PrintWriter(output, true);
    int exitCode = ToolProvider.findFirst(toolName).orElseThrow().run(writer, writer, arguments);
    assertThat(exitCode).as("the exit code of %s, which printed: %s", toolName, output).isZero();
    return output.toString();
  }
}
