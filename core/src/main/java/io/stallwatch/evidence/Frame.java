package io.stallwatch.evidence;

import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * One Java, Python or native stack frame. An unknown string is empty, and an unknown number is 0.
 *
 * @param module the Java class name, or the path of the native library or program
 * @param offset the offset of a native address in {@code module}
 * @param file the path of the source file; for Java, its name
 * @param shortFile {@code file} as reports print it
 * @param line the line number; negative for a Java frame without one, as in StackTraceElement
 */
public record Frame(
    Language language,
    String function,
    String module,
    long offset,
    String file,
    String shortFile,
    int line) {

  /** The language of a frame. UNKNOWN is for text that {@link #parseFrame} does not recognize. */
  public enum Language {
    JAVA,
    PYTHON,
    NATIVE,
    UNKNOWN
  }

  private static final int NATIVE_METHOD_LINE = -2;
  private static final Pattern JAVA_FORMAT =
      Pattern.compile("([^ (]+)\\.([^.(]*[^.( ])\\(([^:()]*)(?::(\\d{1,9}))?\\)");
  private static final Pattern NAMED_FORMAT =
      Pattern.compile("(.+) \\(([^()]*?)(?::([1-9]\\d{0,8}))?\\)");
  private static final Pattern UNNAMED_FORMAT = Pattern.compile("([^/]*)\\+0x(\\p{XDigit}{1,15})");

  public static Frame createJava(String className, String method, String file, int line) {
    return new Frame(Language.JAVA, method, className, 0, file, file, line);
  }

  public static Frame createPython(String function, String file, String shortFile, int line) {
    return new Frame(Language.PYTHON, function, "", 0, file, shortFile, line);
  }

  public static Frame createNative(
      String function, String module, long offset, String file, int line) {
    return new Frame(Language.NATIVE, function, module, offset, file, getFileName(file), line);
  }

  /**
   * Parses the output of {@link #formatFrame}, as stored in flight records and JSON reports. That
   * text omits directories, and the library of a native frame that has a source line.
   */
  public static Frame parseFrame(String text) {
    Matcher javaMatcher = JAVA_FORMAT.matcher(text);
    if (javaMatcher.matches()) {
      int missingLine = javaMatcher.group(3).equals("Native Method") ? NATIVE_METHOD_LINE : -1;
      int line =
          javaMatcher.group(4) == null ? missingLine : Integer.parseInt(javaMatcher.group(4));
      return createJava(javaMatcher.group(1), javaMatcher.group(2), javaMatcher.group(3), line);
    }
    Matcher namedMatcher = NAMED_FORMAT.matcher(text);
    if (namedMatcher.matches()) {
      String location = namedMatcher.group(2);
      Language language = location.endsWith(".py") ? Language.PYTHON : Language.NATIVE;
      return namedMatcher.group(3) == null
          ? createNative(namedMatcher.group(1), location, 0, "", 0)
          : new Frame(
              language,
              namedMatcher.group(1),
              "",
              0,
              location,
              location,
              Integer.parseInt(namedMatcher.group(3)));
    }
    Matcher unnamedMatcher = UNNAMED_FORMAT.matcher(text);
    return unnamedMatcher.matches()
        ? createNative(
            "", unnamedMatcher.group(1), Long.parseLong(unnamedMatcher.group(2), 16), "", 0)
        : new Frame(Language.UNKNOWN, text, "", 0, "", "", 0);
  }

  /** Formats the frame without absolute addresses, so that the text is equal on all ranks. */
  public String formatFrame() {
    return switch (language) {
      case JAVA ->
          new StackTraceElement(module, function, file.isEmpty() ? null : file, line).toString();
      case PYTHON, NATIVE ->
          function.isEmpty()
              ? getLibraryFileName() + "+0x" + Long.toHexString(offset)
              : function + " (" + (line > 0 ? shortFile + ":" + line : getLibraryFileName()) + ")";
      case UNKNOWN -> function;
    };
  }

  /** Returns the file name of a native frame's library or program, such as "libc.so.6". */
  public String getLibraryFileName() {
    return getFileName(module);
  }

  /** Returns true for the Java frame of a method that is declared {@code native}. */
  public boolean isNativeMethod() {
    return line == NATIVE_METHOD_LINE;
  }

  private static String getFileName(String path) {
    return path.substring(path.lastIndexOf('/') + 1);
  }
}
