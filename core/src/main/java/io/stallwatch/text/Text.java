package io.stallwatch.text;

import java.util.Locale;

/** Formats text for terminals and logs. */
public final class Text {
  private Text() {}

  /**
   * Escapes every character of {@code text} that could start a line, control a terminal or reorder
   * the display.
   */
  public static String escapeControlCharacters(String text) {
    StringBuilder escaped = new StringBuilder(text.length());
    for (int i = 0; i < text.length(); i++) {
      char character = text.charAt(i);
      int type = Character.getType(character);
      if (type == Character.CONTROL) {
        escaped.append(String.format(Locale.ROOT, "\\x%02x", (int) character));
      } else if (type == Character.FORMAT
          || type == Character.LINE_SEPARATOR
          || type == Character.PARAGRAPH_SEPARATOR) {
        escaped.append(String.format(Locale.ROOT, "\\u%04x", (int) character));
      } else {
        escaped.append(character);
      }
    }
    return escaped.toString();
  }

  public static String truncateText(String text, int maxLength) {
    if (text.length() <= maxLength) {
      return text;
    }
    int endIndex = maxLength - 3;
    return text.substring(
            0, Character.isLowSurrogate(text.charAt(endIndex)) ? endIndex - 1 : endIndex)
        + "...";
  }

  /** Returns text such as "1 launch" or "2 launches". */
  public static String formatCount(long count, String singular, String plural) {
    return count + " " + (count == 1 ? singular : plural);
  }

  /** Returns text such as "61.5 s". */
  public static String formatSeconds(double seconds) {
    long deciseconds = (long) (seconds * 10);
    return deciseconds / 10 + "." + Math.abs(deciseconds % 10) + " s";
  }
}
