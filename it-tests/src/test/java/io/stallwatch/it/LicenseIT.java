package io.stallwatch.it;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Map.entry;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.security.MessageDigest;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.stream.Stream;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Compares the notices and SBOMs of the jars and of the release archive with their contents. */
@Simulated
class LicenseIT {
  private static final String NOTICES_FILE_NAME = "THIRD-PARTY-NOTICES.txt";
  private static final String SBOM_FILE_NAME = "sbom.cdx.json";
  private static final byte[] ELF_MAGIC = {0x7f, 'E', 'L', 'F'};

  /** The components that each jar entry is from, by the longest matching prefix of its name. */
  private static final Map<String, String> COMPONENTS_BY_PREFIX =
      Map.ofEntries(
          entry("io/stallwatch/shaded/bytebuddy/jar/asm/", "byte-buddy asm"),
          entry("io/stallwatch/shaded/gson/", "gson"),
          entry("com/sun/jna/", "jna"),
          entry("com/sun/jna/linux-", "jna libffi"),
          entry("io/micrometer/common/", "micrometer-commons"),
          entry("io/micrometer/core/", "micrometer-core"),
          entry("io/micrometer/observation/", "micrometer-observation"),
          entry("io/micrometer/prometheus/", "micrometer-registry-prometheus-simpleclient"),
          entry("io/prometheus/client/", "simpleclient"),
          entry("io/prometheus/client/exemplars/tracer/common/", "simpleclient_tracer_common"),
          entry("io/prometheus/client/exemplars/tracer/otel/", "simpleclient_tracer_otel"),
          entry("io/prometheus/client/exemplars/tracer/otel_", "simpleclient_tracer_otel_agent"),
          entry("io/prometheus/client/exporter/", "simpleclient_pushgateway"),
          entry("io/prometheus/client/exporter/common/", "simpleclient_common"),
          entry("org/HdrHistogram/", "HdrHistogram"),
          entry("org/LatencyUtils/", "LatencyUtils"),
          entry("org/jspecify/", "jspecify"),
          entry("picocli/", "picocli"));

  @ParameterizedTest
  @ValueSource(strings = {"stallwatch-agent.jar", "stallwatch.jar"})
  void listsExactlyShadedComponentsInJarSbomAndNotices(String jarName) throws IOException {
    Set<String> expectedNames = findShadedComponents(jarName);

    assertThat(
            ProcessRun.parseJson(readLegalFile(jarName, SBOM_FILE_NAME))
                .get("components")
                .findValuesAsText("name"))
        .containsExactlyInAnyOrderElementsOf(expectedNames);
    String notices = readLegalFile(jarName, NOTICES_FILE_NAME);
    for (String name : expectedNames) {
      assertThat(notices).containsPattern("(?m)^" + name + "( \\S+ \\(\\S+\\))?: \\S+");
    }
  }

  @ParameterizedTest
  @CsvSource({
    "stallwatch-agent.jar, LICENSE, TERMS AND CONDITIONS FOR USE",
    "stallwatch-agent.jar, NOTICE, The Stallwatch Authors",
    "stallwatch-agent.jar, THIRD-PARTY-NOTICES.txt, 'INRIA, France Telecom'",
    "stallwatch.jar, LICENSE, TERMS AND CONDITIONS FOR USE",
    "stallwatch.jar, NOTICE, The Stallwatch Authors",
    "stallwatch.jar, THIRD-PARTY-NOTICES.txt, 'INRIA, France Telecom'",
    "stallwatch.jar, THIRD-PARTY-NOTICES.txt, Anthony Green",
    "stallwatch.jar, THIRD-PARTY-NOTICES.txt, Gil Tene",
    "stallwatch.jar, THIRD-PARTY-NOTICES.txt, The Netty Project"
  })
  void includesLicenseTextInJar(String jarName, String fileName, String expectedText)
      throws IOException {
    assertThat(readLegalFile(jarName, fileName)).contains(expectedText);
  }

  @Test
  void listsEveryBinaryWithChecksumInArchiveSbom() throws Exception {
    Path release = TestEnvironment.getStagedPath("release");
    Map<String, String> expectedChecksums = new TreeMap<>();
    for (Path file : listFiles(release)) {
      if (isBinary(file)) {
        byte[] digest = MessageDigest.getInstance("SHA-256").digest(Files.readAllBytes(file));
        expectedChecksums.put(
            release.relativize(file).toString(), HexFormat.of().formatHex(digest));
      }
    }

    JsonNode sbom = ProcessRun.parseJson(Files.readString(release.resolve(SBOM_FILE_NAME)));
    Map<String, String> checksums = new TreeMap<>();
    for (JsonNode file : sbom.findParents("hashes")) {
      checksums.put(file.get("name").asText(), file.at("/hashes/0/content").asText());
    }
    assertThat(checksums).isEqualTo(expectedChecksums);
    assertThat(sbom.findValuesAsText("name")).containsAll(findShadedComponents("stallwatch.jar"));
  }

  @Test
  void includesLicensesAndGplSourceOffersInArchive() throws IOException {
    Path release = TestEnvironment.getStagedPath("release");
    String notices = Files.readString(release.resolve(NOTICES_FILE_NAME));
    Map<String, String> licensesByFile = new TreeMap<>();
    for (JsonNode component :
        ProcessRun.parseJson(Files.readString(release.resolve(SBOM_FILE_NAME))).get("components")) {
      String license = component.at("/licenses/0/expression").asText();
      for (JsonNode file : component.findParents("hashes")) {
        Path path = Path.of(file.get("name").asText());
        licensesByFile.put(path.toString(), license);
        String packageName = getCondaPackageName(component);
        Path legalDirectory =
            release
                .resolve(path.startsWith("lib/tools") ? "lib/tools/licenses" : "lib/runtime/legal")
                .resolve(packageName);

        assertThat(notices)
            .contains(path.subpath(2, path.getNameCount()) + ": " + packageName + ", " + license);
        assertThat(legalDirectory).isDirectoryContaining("regex:.*/(LICENSE|COPYING|GPL)[^/]*");
        if (license.contains("GPL")) {
          assertThat(legalDirectory.resolve("SOURCE"))
              .content(UTF_8)
              .containsPattern("https://\\S+" + component.get("version").asText());
        }
      }
    }
    assertThat(licensesByFile)
        .containsEntry("lib/tools/bin/eu-stack", "GPL-3.0-or-later")
        .containsEntry("lib/runtime/bin/java", "GPL-2.0-only WITH Classpath-exception-2.0");
    assertThat(release.resolve("LICENSE"))
        .content(UTF_8)
        .isEqualTo(readLegalFile("stallwatch.jar", "LICENSE"));
  }

  /** Returns NAME-VERSION-BUILD. */
  private static String getCondaPackageName(JsonNode component) {
    return component
        .get("purl")
        .asText()
        .replaceAll("pkg:conda/(.*)@(.*)\\?build=([^&]*).*", "$1-$2-$3");
  }

  private static List<Path> listFiles(Path directory) throws IOException {
    try (Stream<Path> paths = Files.walk(directory)) {
      return paths.filter(path -> Files.isRegularFile(path, LinkOption.NOFOLLOW_LINKS)).toList();
    }
  }

  /** Returns true for an ELF file, a jar, or the runtime's image of Java modules. */
  private static boolean isBinary(Path file) throws IOException {
    try (InputStream input = Files.newInputStream(file)) {
      return file.toString().endsWith(".jar")
          || file.endsWith("lib/modules")
          || Arrays.equals(input.readNBytes(ELF_MAGIC.length), ELF_MAGIC);
    }
  }

  /** Fails if the jar has third-party code that COMPONENTS_BY_PREFIX does not cover. */
  private static Set<String> findShadedComponents(String jarName) throws IOException {
    Set<String> names = new TreeSet<>();
    try (ZipFile jar = openJar(jarName)) {
      for (String path : jar.stream().map(ZipEntry::getName).toList()) {
        if (path.matches("(?!io/stallwatch/(?!shaded/)).*\\.(class|so)")) {
          String prefix =
              COMPONENTS_BY_PREFIX.keySet().stream()
                  .filter(path::startsWith)
                  .max(String::compareTo)
                  .orElseThrow(() -> new AssertionError("no known component has " + path));
          names.addAll(List.of(COMPONENTS_BY_PREFIX.get(prefix).split(" ", -1)));
        }
      }
    }
    return names;
  }

  private static String readLegalFile(String jarName, String fileName) throws IOException {
    try (ZipFile jar = openJar(jarName)) {
      ZipEntry entry = jar.getEntry("META-INF/stallwatch/" + fileName);
      assertThat(entry).as("%s in %s", fileName, jarName).isNotNull();
      return new String(jar.getInputStream(entry).readAllBytes(), UTF_8);
    }
  }

  private static ZipFile openJar(String jarName) throws IOException {
    return new ZipFile(TestEnvironment.INSTALL_DIRECTORY.resolve("lib").resolve(jarName).toFile());
  }
}
