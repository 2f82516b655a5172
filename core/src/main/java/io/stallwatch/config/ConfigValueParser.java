package io.stallwatch.config;

import io.stallwatch.text.FileNames;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * Parses a config file value with shell syntax: quotes, a trailing comment and environment
 * variables. Invalid input causes an IllegalArgumentException whose message is for the user.
 */
final class ConfigValueParser {
  private static final Pattern QUOTED_PATTERN = Pattern.compile("([\"'])(.*?)\\1(\\s*#.*)?");
  private static final Pattern COMMENT_PATTERN = Pattern.compile("(^|\\s)#.*");
  private static final Pattern VARIABLE_PATTERN =
      Pattern.compile("\\$(?:([A-Za-z_]\\w*)|\\{([A-Za-z_]\\w*)})?");

  private ConfigValueParser() {}

  static String parseValue(String rawValue, Map<String, String> environment) {
    Matcher quotedMatcher = QUOTED_PATTERN.matcher(rawValue.strip());
    if (quotedMatcher.matches()) {
      return quotedMatcher.group(1).equals("'")
          ? quotedMatcher.group(2)
          : expandVariables(quotedMatcher.group(2), environment);
    }
    String value = COMMENT_PATTERN.matcher(rawValue).replaceFirst("").strip();
    if (value.matches("(?s)'.*|.*[\"\u201C\u201D\u2018].*")) {
      throw new IllegalArgumentException("enclose the whole value in one pair of ASCII quotes");
    }
    return expandVariables(value, environment);
  }

  private static String expandVariables(String value, Map<String, String> environment) {
    Matcher variableMatcher = VARIABLE_PATTERN.matcher(value);
    StringBuilder expanded = new StringBuilder();
    while (variableMatcher.find()) {
      String name =
          variableMatcher.group(1) != null ? variableMatcher.group(1) : variableMatcher.group(2);
      if (name == null) {
        throw new IllegalArgumentException(
            "write a variable as $NAME or ${NAME}, or put the value in single quotes");
      }
      variableMatcher.appendReplacement(
          expanded, Matcher.quoteReplacement(requireVariable(name, environment)));
    }
    return variableMatcher.appendTail(expanded).toString();
  }

  /**
   * Returns the value of {@code variable}. An empty value is rejected, because $SCRATCH/reports
   * would expand to /reports.
   */
  static String requireVariable(String variable, Map<String, String> environment) {
    String value = environment.getOrDefault(variable, "");
    if (value.isEmpty()) {
      throw new IllegalArgumentException("the variable " + variable + " is not set");
    }
    return FileNames.decodeVariable(variable, value);
  }
}
