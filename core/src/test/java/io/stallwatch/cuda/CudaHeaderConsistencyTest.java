package io.stallwatch.cuda;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.util.stream.Collectors.toMap;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.stallwatch.record.Layout.Effect;
import io.stallwatch.record.ProcessSummary.Result;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** Checks the call and result tables against the cuda.h that scripts/test downloads. */
class CudaHeaderConsistencyTest {
  private static final Path HEADER_PATH =
      Path.of("../.tools/cuda-headers/targets/x86_64-linux/include/cuda.h");

  /**
   * Matches the functions that enqueue work, wait, load code, or allocate or release GPU resources.
   */
  private static final String BLOCKING_CALL_REGEX =
      "cu(Launch|Mem(cpy|set|Alloc|Free|Import)|Multicast(?!Get)|(Import|Destroy)External|(Module|Library|Func)(Load|Unload)"
          + "|GraphInstantiate|(Func|Kernel)SetAttribute).*|.*(Synchronize|WaitEvent|RecordEvent|StreamCreate|Ctx(Create|Destroy))";

  /** Matches the functions that have a stream parameter but only get or set stream properties. */
  private static final String STREAM_PROPERTY_CALL_REGEX =
      "cuStream(Get.*|IsCapturing|SetAttribute|CopyAttributes|UpdateCaptureDependencies)";

  private record DriverFunction(String name, int version, List<String> parameters) {
    int findParameterIndex(String pattern) {
      return IntStream.range(0, parameters.size())
          .filter(i -> parameters.get(i).matches(pattern))
          .findFirst()
          .orElse(-1);
    }

    int findStreamParameterIndex() {
      return findParameterIndex("CUstream \\w+");
    }
  }

  private final Map<String, CallDefinition> callsByName =
      CallTable.getDefinitions().stream().collect(toMap(CallDefinition::name, c -> c));
  private final List<DriverFunction> functions = new ArrayList<>();
  private String headerText = "";

  private static Stream<MatchResult> findMatches(String pattern, String text) {
    return Pattern.compile(pattern).matcher(text).results();
  }

  @BeforeEach
  void readHeader() throws IOException {
    assumeTrue(
        Files.exists(HEADER_PATH) || "true".equals(System.getenv("CI")), "missing: " + HEADER_PATH);
    headerText = Files.readString(HEADER_PATH, ISO_8859_1).replaceAll("(?s)/\\*.*?\\*/", "");
    // Macros map the public names to the newest symbol versions. The older versions are declared
    // after the #undef lines.
    int legacySectionIndex = headerText.indexOf("#undef cuMemHostRegister");
    String currentSection = headerText.substring(0, legacySectionIndex);
    Map<String, String> symbolsByPublicName =
        findMatches("#define (cu\\w+)\\s+(?:__CUDA_API_\\w+\\()?(cu\\w+)", currentSection)
            .collect(toMap(m -> m.group(1), m -> m.group(2), (first, later) -> first));
    findMatches("CUresult\\s+CUDAAPI\\s+(\\w+)\\s*\\(([^;]*?)\\)\\s*;", headerText)
        .forEach(
            m -> {
              String symbol =
                  m.start() < legacySectionIndex
                      ? symbolsByPublicName.getOrDefault(m.group(1), m.group(1))
                      : m.group(1);
              functions.add(
                  new DriverFunction(
                      symbol.replaceAll("_.*", ""),
                      symbol.contains("_v") ? symbol.charAt(symbol.indexOf("_v") + 2) - '0' : 1,
                      List.of(m.group(2).strip().split("\\s*,\\s*", -1))));
            });
  }

  @Test
  void monitorsEveryBlockingOrStreamCall() {
    assertThat(functions)
        .filteredOn(f -> f.name().matches(BLOCKING_CALL_REGEX) || f.findStreamParameterIndex() >= 0)
        .extracting(DriverFunction::name)
        .hasSizeGreaterThan(100)
        .filteredOn(
            name -> !callsByName.containsKey(name) && !name.matches(STREAM_PROPERTY_CALL_REGEX))
        .isEmpty();
  }

  @Test
  void listsOnlyDeclaredDriverFunctions() {
    assertThat(functions.stream().map(DriverFunction::name))
        .containsAll(
            CallTable.getDefinitions().stream()
                .filter(c -> c.maxVersion() > 0)
                .map(CallDefinition::name)
                .toList());
  }

  @Test
  void matchesSignatureOfEveryFunctionVersion() {
    for (DriverFunction function : functions) {
      CallDefinition call = callsByName.get(function.name());
      if (call == null) {
        continue;
      }
      int streamIndex =
          function.version() > 1 ? call.v2StreamArgumentIndex() : call.streamArgumentIndex();
      boolean hasStructParameter = function.findParameterIndex("CUipcMemHandle \\w+") >= 0;
      assertThat(call.maxVersion()).as("%s", function).isGreaterThanOrEqualTo(function.version());
      assertThat(function.findParameterIndex("(float|double) \\w+"))
          .as("%s", function)
          .isEqualTo(-1);
      assertThat(
              call.hasManyArguments() || (function.parameters().size() <= 8 && !hasStructParameter))
          .as("%s has hasManyArguments set if it needs more than 8 machine words", function)
          .isTrue();
      if (streamIndex >= 0 || call.effect() != Effect.NONE) {
        assertThat(streamIndex)
            .as("the stream of %s", function)
            .isEqualTo(function.findStreamParameterIndex());
      }
      if (call.nameArgumentIndex() >= 0) {
        assertThat(function.parameters().get(call.nameArgumentIndex()))
            .matches("const char ?\\*.*");
      }
    }
  }

  @Test
  void matchesSizeArgumentsInHeader() {
    for (DriverFunction function : functions) {
      CallDefinition call = callsByName.get(function.name());
      if (call == null
          || call.maxVersion() != function.version()
          || call.sizeArguments().sizeCount() == 0) {
        continue;
      }
      CallDefinition.SizeArguments sizes = call.sizeArguments();
      boolean hasDescriptor = sizes.descriptorIndex() > 0;
      int endIndex = sizes.argumentIndex() + (hasDescriptor ? 1 : sizes.sizeCount());
      String expectedRegex =
          hasDescriptor
              ? "const CUDA_MEMCPY" + sizes.sizeCount() + "D(_PEER)? \\*pCopy"
              : "size_t (ByteCount|size|N|Width|Height)";
      assertThat(function.parameters().subList(sizes.argumentIndex(), endIndex))
          .as("the sizes of %s", function)
          .allMatch(parameter -> parameter.matches(expectedRegex));
    }
  }

  @Test
  void matchesResultCodesInHeader() {
    assertThat(ResultTable.listResults().stream().collect(toMap(Result::name, Result::code)))
        .containsExactlyInAnyOrderEntriesOf(
            findMatches("(CUDA_ERROR_\\w+)\\s*=\\s*(\\d+)", headerText)
                .collect(toMap(m -> m.group(1), m -> Integer.valueOf(m.group(2)))));
  }
}
