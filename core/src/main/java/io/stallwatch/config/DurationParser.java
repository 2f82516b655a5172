package io.stallwatch.config;

import io.stallwatch.record.Layout;
import java.util.Locale;

/** Parses durations such as 500ms, 30s, 10m, 1h30m and off. */
final class DurationParser {
  private static final String[] UNITS = {"h", "m", "s", "ms"};
  private static final long[] UNIT_MILLIS = {3_600_000, 60_000, 1000, 1};
  private static final long MAX_HOURS = 10_000;

  private DurationParser() {}

  /**
   * Returns {@code value} in nanoseconds, or {@link Layout#NEVER} for "off".
   *
   * @throws IllegalArgumentException if {@code value} is invalid; the message is for the user
   */
  static long parseNanos(String value) {
    String text = value.toLowerCase(Locale.ROOT);
    if (text.equals("off")) {
      return Layout.NEVER;
    }
    long totalMillis = 0;
    int unitIndex = 0;
    int index = 0;
    do {
      int digitsEnd = skipCharacters(text, index, '0', '9');
      int unitEnd = skipCharacters(text, digitsEnd, 'a', 'z');
      if (index == 0 && digitsEnd > 0 && digitsEnd == text.length()) {
        throw new IllegalArgumentException(
            "the duration has no unit; use " + text + "s or " + text + "ms");
      }
      while (unitIndex < UNITS.length
          && !UNITS[unitIndex].equals(text.substring(digitsEnd, unitEnd))) {
        unitIndex++;
      }
      if (digitsEnd == index || unitIndex == UNITS.length) {
        throw new IllegalArgumentException("not a duration; use 500ms, 30s, 10m, 1h30m or off");
      }
      if (digitsEnd - index > 12
          || (totalMillis += Long.parseLong(text, index, digitsEnd, 10) * UNIT_MILLIS[unitIndex++])
              > MAX_HOURS * UNIT_MILLIS[0]) {
        throw new IllegalArgumentException(
            "the duration exceeds " + MAX_HOURS + "h; use off to disable it");
      }
      index = unitEnd;
    } while (index < text.length());
    return totalMillis * 1_000_000;
  }

  private static int skipCharacters(
      String text, int startIndex, char minCharacter, char maxCharacter) {
    int index = startIndex;
    while (index < text.length()
        && text.charAt(index) >= minCharacter
        && text.charAt(index) <= maxCharacter) {
      index++;
    }
    return index;
  }
}
