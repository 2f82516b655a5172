package io.stallwatch.capture;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Random;
import java.util.stream.Stream;

/** Captured output of external tools and /proc, and seeded generators of malformed input. */
public final class ToolOutput {
  public static final Path DIRECTORY = Path.of("src/test/resources/tool-output");

  private static final long SEED = 4711;
  private static final int CASE_COUNT = 1000;
  private static final List<String> TOKENS =
      List.of(
          "\n",
          "\r",
          "\t",
          "\0",
          " ",
          "(",
          ")",
          "\"",
          "\\",
          "#",
          ":",
          "-",
          "0x",
          "a",
          "é",
          "0",
          "99999999999999999999");

  private ToolOutput() {}

  public static String readFixture(String fileName) throws IOException {
    return Files.readString(DIRECTORY.resolve(fileName));
  }

  /** Returns copies of {@code original} with random insertions, deletions and truncations. */
  public static List<String> generateMutations(String original) {
    Random random = new Random(SEED);
    return Stream.generate(() -> mutateText(original, random)).limit(CASE_COUNT).toList();
  }

  /** Returns short strings that consist mostly of the parsers' delimiters. */
  public static List<String> generateNames() {
    Random random = new Random(SEED);
    return Stream.generate(() -> generateName(random)).limit(CASE_COUNT).toList();
  }

  private static String generateName(Random random) {
    StringBuilder name = new StringBuilder();
    random
        .ints(random.nextInt(1, 6), 0, TOKENS.size())
        .forEach(index -> name.append(TOKENS.get(index)));
    return name.toString();
  }

  private static String mutateText(String original, Random random) {
    StringBuilder text = new StringBuilder(original);
    for (int editCount = random.nextInt(1, 20); editCount > 0; editCount--) {
      int offset = random.nextInt(text.length() + 1);
      text.replace(
          offset, offset + random.nextInt(8), random.nextBoolean() ? generateName(random) : "");
    }
    return random.nextBoolean()
        ? text.toString()
        : text.substring(0, random.nextInt(text.length()));
  }
}
