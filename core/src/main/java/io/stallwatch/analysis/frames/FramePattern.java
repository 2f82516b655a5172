package io.stallwatch.analysis.frames;

import io.stallwatch.evidence.Frame;
import io.stallwatch.evidence.Frame.Language;
import java.util.List;
import java.util.regex.Pattern;

/**
 * Matches frames by whole names. Each argument of a factory method is a space-separated {@link
 * NameSet}.
 */
public final class FramePattern {
  /** Starts the extension, the version or auditwheel's hash in a library's file name. */
  private static final Pattern LIBRARY_SUFFIX = Pattern.compile("\\.|-\\d|-\\p{XDigit}{8}\\b");

  private final Language language;
  private final NameSet containers;
  private final NameSet functions;

  private FramePattern(Language language, String containers, String functions) {
    this.language = language;
    this.containers = NameSet.parseEntries(containers);
    this.functions = NameSet.parseEntries(functions);
  }

  /** {@code classes} are fully qualified; start one with "*." if it may be relocated by shading. */
  static FramePattern matchJava(String classes, String methods) {
    return new FramePattern(Language.JAVA, classes, methods);
  }

  /** {@code files} are the last components of source paths, such as "futures/thread.py". */
  static FramePattern matchPython(String files, String functions) {
    String paths = files.equals("*") ? files : files + " */" + files.replace(" ", " */");
    return new FramePattern(Language.PYTHON, paths, functions);
  }

  /** {@code libraries} have no version and no extension: "libc" matches libc.so.6, libc-2.17.so. */
  static FramePattern matchLibrary(String libraries) {
    return new FramePattern(Language.NATIVE, libraries, "*");
  }

  /** Matches native {@code functions} in any library, and their aliases with the prefix "__". */
  static FramePattern matchFunction(String functions) {
    return new FramePattern(
        Language.NATIVE, "*", functions + " __" + functions.replace(" ", " __"));
  }

  public boolean matchesFrame(Frame frame) {
    return frame.language() == language
        && switch (language) {
          case NATIVE ->
              functions.containsName(getBaseName(frame))
                  && containers.containsName(
                      LIBRARY_SUFFIX.split(frame.getLibraryFileName(), 2)[0]);
          case PYTHON ->
              functions.containsName(frame.function()) && containers.containsName(frame.file());
          default ->
              functions.containsName(frame.function()) && containers.containsName(frame.module());
        };
  }

  public boolean matchesAny(List<Frame> stack) {
    return stack.stream().anyMatch(this::matchesFrame);
  }

  /** Returns a native function's name without parameters or a compiler suffix such as ".cold". */
  static String getBaseName(Frame frame) {
    String name = frame.function();
    for (int i = 1; i < name.length(); i++) {
      if (name.charAt(i) == '.' || name.charAt(i) == '(') {
        return name.substring(0, i);
      }
    }
    return name;
  }
}
