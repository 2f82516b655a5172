package io.stallwatch.analysis.cause;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** Runs the host hang classifier and the cause analysis on saved evidence, with no process. */
class HostEvidenceTest {
  static List<Path> listFixtures() throws IOException {
    try (Stream<Path> files = Files.list(Path.of("src/test/resources/host-evidence"))) {
      return files.filter(file -> file.toString().endsWith(".txt")).sorted().toList();
    }
  }

  @ParameterizedTest
  @MethodSource("listFixtures")
  void producesExpectedResults(Path file) throws IOException {
    HostEvidenceFixture fixture = HostEvidenceFixture.parseFixture(Files.readString(file));

    assertThat(HostEvidenceFixture.analyzeEvidence(fixture.snapshot(), fixture.evidence()))
        .containsExactlyElementsOf(fixture.expectedResults());
  }

  @ParameterizedTest
  @MethodSource("listFixtures")
  void writerPreservesClassificationAndCause(Path file) throws IOException {
    HostEvidenceFixture original = HostEvidenceFixture.parseFixture(Files.readString(file));

    String text = FixtureWriter.formatFixture(original.snapshot(), original.evidence());

    assertThat(HostEvidenceFixture.parseFixture(text).expectedResults())
        .startsWith(original.expectedResults().get(0), original.expectedResults().get(1));
  }

  @Test
  void rejectsMisspelledKey() {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> HostEvidenceFixture.parseFixture("thread: 100\nname: a\nbussy: yes"))
        .withMessageContaining("bussy");
  }
}
