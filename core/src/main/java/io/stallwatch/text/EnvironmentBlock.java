package io.stallwatch.text;

import java.util.LinkedHashMap;
import java.util.Map;

/** The format of /proc/PID/environ: NAME=VALUE entries, each terminated by a NUL. */
public final class EnvironmentBlock {
  private EnvironmentBlock() {}

  /**
   * Returns a mutable map of the variables, in their order in {@code block}. A repeated name has
   * its first value, as in getenv.
   */
  public static Map<String, String> parseVariables(String block) {
    Map<String, String> variables = new LinkedHashMap<>();
    for (String entry : block.split("\0", -1)) {
      String[] pair = entry.split("=", 2);
      if (pair.length == 2 && !pair[0].isEmpty()) {
        variables.putIfAbsent(pair[0], pair[1]);
      }
    }
    return variables;
  }
}
