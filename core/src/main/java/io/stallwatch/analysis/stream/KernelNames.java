package io.stallwatch.analysis.stream;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.function.UnaryOperator;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Converts kernel symbols to source-level names. */
public final class KernelNames {
  private static final Pattern CLANG_OFFLOAD_PATTERN =
      Pattern.compile("__omp_offloading_[0-9a-f]+_[0-9a-f]+_(.+)_l(\\d+)(?:_\\d+)?");
  private static final Pattern GCC_OFFLOAD_PATTERN = Pattern.compile("(.+)\\$_omp_fn\\$(\\d+)");

  /** With separate compilation, nvcc puts a prefix before the names of static kernels. */
  private static final Pattern MANGLED_PREFIX_PATTERN =
      Pattern.compile("^(?:__nv_static_\\w*?_)?_Z(N)?(St)?(?=L?[1-9])");

  private static final Pattern LENGTH_PREFIX_PATTERN = Pattern.compile("([LB]?)([1-9]\\d{0,3})");

  private KernelNames() {}

  /**
   * Returns the full name of {@code symbol}, or the short name if {@code demangledNames} is empty.
   */
  public static String formatFullName(String symbol, Map<String, String> demangledNames) {
    return demangledNames.isEmpty()
        ? formatShortName(symbol)
        : decodeSymbol(symbol, name -> demangledNames.getOrDefault(name, name));
  }

  /**
   * Returns the name of {@code symbol} without template arguments and parameters. No native code
   * runs, so {@code symbol} may come from another user's record.
   */
  public static String formatShortName(String symbol) {
    return decodeSymbol(symbol, KernelNames::parseQualifiedName);
  }

  private static String decodeSymbol(String symbol, UnaryOperator<String> demangler) {
    Matcher clangMatcher = CLANG_OFFLOAD_PATTERN.matcher(symbol);
    if (clangMatcher.matches()) {
      return "target region in "
          + demangler.apply(clangMatcher.group(1))
          + ", line "
          + clangMatcher.group(2);
    }
    Matcher gccMatcher = GCC_OFFLOAD_PATTERN.matcher(symbol);
    if (gccMatcher.matches()) {
      return "target region in "
          + demangler.apply(gccMatcher.group(1))
          + ", outlined function "
          + gccMatcher.group(2);
    }
    return symbol.isEmpty() ? "(unnamed)" : demangler.apply(symbol);
  }

  /**
   * Parses the leading identifiers of an Itanium C++ ABI mangled name. Returns {@code symbol} if
   * that fails.
   */
  private static String parseQualifiedName(String symbol) {
    Matcher prefixMatcher = MANGLED_PREFIX_PATTERN.matcher(symbol);
    if (!prefixMatcher.find()) {
      return symbol;
    }
    boolean isNested = prefixMatcher.group(1) != null;
    List<String> names =
        new ArrayList<>(prefixMatcher.group(2) == null ? List.of() : List.of("std"));
    Matcher lengthMatcher = LENGTH_PREFIX_PATTERN.matcher(symbol);
    int index = prefixMatcher.end();
    do {
      if (!lengthMatcher.region(index, symbol.length()).lookingAt()) {
        break;
      }
      index = lengthMatcher.end() + Integer.parseInt(lengthMatcher.group(2));
      if (index > symbol.length()) {
        return symbol;
      }
      String name = symbol.substring(lengthMatcher.end(), index);
      boolean isAbiTag = lengthMatcher.group(1).equals("B");
      if (!isAbiTag && !name.startsWith("_GLOBAL__N_") && !name.startsWith("_INTERNAL_")) {
        names.add(name);
      }
    } while (isNested);
    return names.isEmpty()
        ? symbol
        : String.join("::", names) + (symbol.startsWith("I", index) ? "<...>" : "");
  }
}
