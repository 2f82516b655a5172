package io.stallwatch.analysis.cause;

import java.util.ArrayList;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** The "key: value" lines of one section of a fixture. A key may repeat. */
final class FixtureSection {
  private final Map<String, List<String>> valuesByKey = new LinkedHashMap<>();
  private final Set<String> readKeys = new HashSet<>();

  /** Splits {@code text} into the header and one section for each "thread:" line. */
  static List<FixtureSection> parseAll(String text) {
    List<FixtureSection> sections = new ArrayList<>(List.of(new FixtureSection()));
    for (String line : text.lines().map(String::strip).toList()) {
      if (line.isEmpty() || line.startsWith("#")) {
        continue;
      }
      String[] keyAndValue = line.split(":", 2);
      if (keyAndValue.length != 2) {
        throw new IllegalArgumentException("expected \"key: value\", but found \"" + line + "\"");
      }
      if (keyAndValue[0].equals("thread")) {
        sections.add(new FixtureSection());
      }
      sections
          .get(sections.size() - 1)
          .valuesByKey
          .computeIfAbsent(keyAndValue[0], key -> new ArrayList<>())
          .add(keyAndValue[1].strip());
    }
    return sections;
  }

  List<String> getAll(String key) {
    readKeys.add(key);
    return valuesByKey.getOrDefault(key, List.of());
  }

  boolean hasKey(String key) {
    return !getAll(key).isEmpty();
  }

  String getString(String key, String defaultValue) {
    return hasKey(key) ? getAll(key).get(0) : defaultValue;
  }

  int getInt(String key, int defaultValue) {
    return hasKey(key) ? Integer.parseInt(getAll(key).get(0)) : defaultValue;
  }

  boolean getFlag(String key) {
    return getString(key, "no").equals("yes");
  }

  /** Returns the fields, separated by " | ", of each value of {@code key}. */
  List<String[]> getRows(String key) {
    return getAll(key).stream().map(value -> value.split(" \\|(?: |$)", -1)).toList();
  }

  /** Throws if the section has a key that no getter was called for, such as a misspelled one. */
  void requireAllKeysRead() {
    for (String key : valuesByKey.keySet()) {
      if (!readKeys.contains(key)) {
        throw new IllegalArgumentException("unknown or inapplicable key \"" + key + "\"");
      }
    }
  }
}
