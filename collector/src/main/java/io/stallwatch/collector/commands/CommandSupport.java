package io.stallwatch.collector.commands;

import io.stallwatch.text.Text;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Objects;

/** Utilities for all commands. They are not in Main, which depends on every command. */
final class CommandSupport {
  static final String VERSION =
      Objects.toString(CommandSupport.class.getPackage().getImplementationVersion(), "unpackaged");

  private CommandSupport() {}

  static void printError(String message) {
    System.err.println("stallwatch: " + Text.escapeControlCharacters(message));
  }

  /** Returns the kernel's host name, with no DNS query. */
  static String readHostName() throws IOException {
    return Files.readString(Path.of("/proc/sys/kernel/hostname")).strip();
  }
}
