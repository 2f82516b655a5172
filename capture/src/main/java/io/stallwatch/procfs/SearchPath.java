package io.stallwatch.procfs;

import java.io.File;
import org.jspecify.annotations.Nullable;

/** Program lookup in a colon-separated list of directories, such as a job's PATH. */
public final class SearchPath {
  private SearchPath() {}

  /**
   * Returns the first executable file {@code name} in {@code searchPath}, or null. Relative entries
   * are skipped, because they refer to the job's working directory.
   */
  public static @Nullable File findExecutable(String name, String searchPath) {
    for (String directory : searchPath.split(":", -1)) {
      File file = new File(directory, name);
      if (directory.startsWith("/") && file.isFile() && file.canExecute()) {
        return file;
      }
    }
    return null;
  }
}
