package io.stallwatch.collector.node;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.UserPrincipal;

/** Identifies the owners of files and processes. */
public final class Users {
  private Users() {}

  public static UserPrincipal getCurrentUser() throws IOException {
    return Files.getOwner(Path.of("/proc/self"));
  }

  public static int getCurrentUserId() throws IOException {
    return (Integer) Files.getAttribute(Path.of("/proc/self"), "unix:uid");
  }

  /**
   * Returns true for root. A user without an entry in the password database has its uid as its
   * name.
   */
  public static boolean isRoot(UserPrincipal user) {
    return user.getName().equals("root") || user.getName().equals("0");
  }
}
