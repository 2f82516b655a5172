package io.stallwatch.config;

import io.stallwatch.text.Text;

/** Signals an invalid option. The message is a single line for the user. */
public final class OptionException extends Exception {
  private static final long serialVersionUID = 1;

  public OptionException(String message) {
    super(Text.escapeControlCharacters(message));
  }
}
