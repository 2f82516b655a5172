package io.stallwatch.analysis.frames;

import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/**
 * A set of whole names. An entry may contain one {@code *}, which matches any text; use that only
 * within a namespace that the library owns, such as {@code pthread_cond_*}.
 */
final class NameSet {
  private record Wildcard(String prefix, String suffix) {}

  private final Set<String> exactNames = new HashSet<>();
  private final List<Wildcard> wildcards = new ArrayList<>();

  NameSet(String... entries) {
    for (String entry : entries) {
      int index = entry.indexOf('*');
      if (index < 0) {
        exactNames.add(entry);
      } else {
        wildcards.add(new Wildcard(entry.substring(0, index), entry.substring(index + 1)));
      }
    }
  }

  /** Creates a set from space-separated {@code entries}. */
  static NameSet parseEntries(String entries) {
    return new NameSet(entries.split(" ", -1));
  }

  boolean containsName(String name) {
    for (Wildcard wildcard : wildcards) {
      if (name.startsWith(wildcard.prefix()) && name.endsWith(wildcard.suffix())) {
        return true;
      }
    }
    return exactNames.contains(name);
  }
}
