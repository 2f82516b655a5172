package io.stallwatch.config;

import io.stallwatch.cuda.CallDefinition;
import io.stallwatch.cuda.CallTable;
import io.stallwatch.record.Layout.Group;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import org.jspecify.annotations.Nullable;

/** Resolves option names, ignoring letter case and the choice of separator. */
final class OptionNames {
  static final String TIMEOUT_PREFIX = "timeout.";

  private OptionNames() {}

  static String getTimeoutName(Group group) {
    return TIMEOUT_PREFIX + group.getExternalName();
  }

  static String getTimeoutName(CallDefinition call) {
    return TIMEOUT_PREFIX + call.name();
  }

  static @Nullable Option findOption(String name) {
    for (Option option : Option.values()) {
      if (normalizeName(option.getKey()).equals(normalizeName(name))) {
        return option;
      }
    }
    return null;
  }

  /** Returns the canonical spelling of {@code name}, or null if there is no such option. */
  static @Nullable String findCanonicalName(String name) {
    Option option = findOption(name);
    if (option != null) {
      return option.getKey();
    }
    String normalizedName = normalizeName(name);
    for (String validName : listNames()) {
      if (validName.length() == normalizedName.length()
          && normalizeName(validName).equals(normalizedName)) {
        return validName;
      }
    }
    return null;
  }

  static String findClosestName(String name) {
    String closestName = "";
    int minDistance = Integer.MAX_VALUE;
    for (String validName : listNames()) {
      int distance = computeEditDistance(name, validName);
      if (distance < minDistance) {
        minDistance = distance;
        closestName = validName;
      }
    }
    return closestName;
  }

  /**
   * Returns true if {@code name} resembles an option, unlike an unrelated variable such as
   * STALLWATCH_HOME.
   */
  static boolean isLikelyTypo(String name) {
    return normalizeName(name).startsWith(normalizeName(TIMEOUT_PREFIX))
        || computeEditDistance(name, findClosestName(name)) <= (name.length() > 5 ? 2 : 1);
  }

  private static List<String> listNames() {
    List<String> names = new ArrayList<>();
    for (Option option : Option.values()) {
      names.add(option.getKey());
    }
    for (Group group : Group.values()) {
      names.add(getTimeoutName(group));
    }
    for (CallDefinition call : CallTable.getDefinitions()) {
      if (call.isTimed()) {
        names.add(getTimeoutName(call));
      }
    }
    return names;
  }

  private static String normalizeName(String name) {
    return name.toLowerCase(Locale.ROOT).replace('_', '-').replace('.', '-');
  }

  /** Returns the Levenshtein distance between the normalized names. */
  private static int computeEditDistance(String inputName, String validName) {
    String source = normalizeName(inputName.substring(0, Math.min(inputName.length(), 80)));
    String target = normalizeName(validName);
    int[] row = new int[target.length() + 1];
    for (int j = 0; j < row.length; j++) {
      row[j] = j;
    }
    for (int i = 1; i <= source.length(); i++) {
      int diagonal = row[0]++;
      for (int j = 1; j < row.length; j++) {
        int substitutionCost = diagonal + (source.charAt(i - 1) == target.charAt(j - 1) ? 0 : 1);
        diagonal = row[j];
        row[j] = Math.min(substitutionCost, Math.min(row[j], row[j - 1]) + 1);
      }
    }
    return row[target.length()];
  }
}
