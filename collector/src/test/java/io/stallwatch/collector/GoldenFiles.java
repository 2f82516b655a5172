package io.stallwatch.collector;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;

/** Compares user-visible text with the files in {@code src/test/resources/golden}. */
public final class GoldenFiles {
  private static final Path EXPECTED_DIRECTORY = Path.of("src/test/resources/golden");
  private static final Path ACTUAL_DIRECTORY = Path.of("target/golden");

  private GoldenFiles() {}

  /**
   * Asserts that {@code actual} equals the golden file {@code fileName}. Also writes {@code actual}
   * to {@code target/golden}, from where it can be copied after an intended change of wording.
   */
  public static void assertMatchesGolden(String fileName, String actual) throws IOException {
    Path actualFile =
        Files.writeString(Files.createDirectories(ACTUAL_DIRECTORY).resolve(fileName), actual);

    assertThat(actual)
        .as("%s; if the change is intended, copy it to %s", actualFile, EXPECTED_DIRECTORY)
        .isEqualTo(Files.readString(EXPECTED_DIRECTORY.resolve(fileName)));
  }
}
