package io.stallwatch.analysis.cause;

import io.stallwatch.evidence.Evidence.Mapping;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * Lists the CUDA libraries in a process, and checks their versions against each other and the
 * driver.
 */
public final class CudaVersionChecker {
  static final String REBUILD_ADVICE =
      "build with a toolkit no newer than the driver, or update the driver";

  private static final Pattern CUDA_LIBRARY_PATTERN =
      Pattern.compile(
          ".*/lib(cuda|cupti|cublas|cudnn|cufft|cufile|curand|cusolver|cusparse|cudf|cuvs|nccl|nv|npp|jnicu|JCu|omptarget|gomp|nd4jcuda)[^/]*");

  /** Matches the libraries whose file name contains the toolkit version. */
  private static final Pattern VERSIONED_LIBRARY_PATTERN =
      Pattern.compile(".*/lib(?:cudart|nvrtc|nvJitLink)\\.so\\.(\\d{1,3})(?:\\.(\\d{1,2}))?.*");

  private CudaVersionChecker() {}

  public static List<String> listCudaLibraries(List<Mapping> mappings) {
    return mappings.stream()
        .map(Mapping::path)
        .distinct()
        .filter(path -> CUDA_LIBRARY_PATTERN.matcher(path).matches())
        .sorted()
        .toList();
  }

  /** Formats {@code driverVersion} as text such as "13.0"; empty if it is unknown. */
  public static String formatVersion(int driverVersion) {
    return driverVersion <= 0 ? "" : driverVersion / 1000 + "." + driverVersion % 1000 / 10;
  }

  /**
   * Returns a description of the mismatch, or null. A driver supports every toolkit of its major
   * version, except for newer PTX.
   */
  public static @Nullable String findVersionMismatch(List<String> libraries, int driverVersion) {
    Set<String> majorVersions = new TreeSet<>();
    for (String library : libraries) {
      Matcher matcher = VERSIONED_LIBRARY_PATTERN.matcher(library);
      if (matcher.matches()) {
        int toolkitVersion =
            Integer.parseInt(matcher.group(1)) * 1000
                + (matcher.group(2) == null ? 0 : Integer.parseInt(matcher.group(2)) * 10);
        if (driverVersion > 0 && toolkitVersion / 1000 > driverVersion / 1000) {
          return "the toolkit is newer than the driver: "
              + library
              + " is from CUDA "
              + formatVersion(toolkitVersion)
              + ", and the driver supports "
              + formatVersion(driverVersion);
        }
        majorVersions.add(matcher.group(1));
      }
    }
    return majorVersions.size() > 1
        ? "libraries of CUDA " + String.join(" and ", majorVersions) + " are loaded together"
        : null;
  }
}
