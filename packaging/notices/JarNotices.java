import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.SortedMap;
import java.util.SortedSet;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;
import javax.xml.parsers.DocumentBuilderFactory;
import javax.xml.xpath.XPathConstants;
import javax.xml.xpath.XPathFactory;
import org.w3c.dom.Document;
import org.w3c.dom.NodeList;

/**
 * Writes the licence, the third-party notices and the CycloneDX SBOM of one shaded jar, from the
 * jars and POMs of its dependencies. The parent POM runs it as a source-file program.
 *
 * <p>cyclonedx-maven-plugin is not used because Maven skips it in offline mode, and because it
 * cannot see the code that a dependency embeds.
 */
final class JarNotices {
  private static final String PROJECT_GROUP_ID = "io.stallwatch";
  private static final String LEGAL_DIRECTORY = "META-INF/stallwatch/";
  private static final String NOTICES_FILE = "THIRD-PARTY-NOTICES.txt";
  private static final String SBOM_FILE = "sbom.cdx.json";
  private static final String SECTION_SEPARATOR = "=".repeat(100) + "\n";
  private static final Gson GSON = new GsonBuilder().disableHtmlEscaping().create();

  /** A line of dependency:list: group, artifact, version and the absolute path of the jar. */
  private static final Pattern DEPENDENCY_LINE =
      Pattern.compile("\\s*([^:]+):([^:]+):jar:([^:]+):(?:compile|runtime):(.+\\.jar).*");

  private static final Pattern NOTICE_ENTRY =
      Pattern.compile(
          "(?i)(META-INF/)?((LICEN[CS]E|NOTICE|COPYING)[^/]*|licenses/.+)(?<!\\.class)");

  /** The Apache licence's terms, which each jar contains once, as LICENSE. */
  private static final Pattern APACHE_TERMS =
      Pattern.compile(
          "(?s)Apache License\\s+Version 2\\.0, January 2004.*?END OF TERMS AND CONDITIONS");

  /** SPDX identifiers by the licence names in POMs. Any other name fails the build. */
  private static final Map<String, String> SPDX_IDS =
      Map.of(
          "Apache-2.0", "Apache-2.0",
          "Apache License, Version 2.0", "Apache-2.0",
          "The Apache License, Version 2.0", "Apache-2.0",
          "The Apache Software License, Version 2.0", "Apache-2.0",
          "The Apache Software License, version 2.0", "Apache-2.0",
          "BSD-2-Clause", "BSD-2-Clause",
          "LGPL-2.1-or-later", "LGPL-2.1-or-later",
          "Public Domain, per Creative Commons CC0", "CC0-1.0");

  record License(String expression) {}

  /** A CycloneDX component. Null members are omitted from the JSON. */
  record Component(
      String type,
      String group,
      String name,
      String version,
      String description,
      List<License> licenses,
      String purl,
      List<Component> components) {}

  record Metadata(Component component) {}

  /** The SBOM has no timestamp and no serial number, so that the build is reproducible. */
  record Bom(
      String bomFormat,
      String specVersion,
      int version,
      Metadata metadata,
      List<Component> components) {}

  record Dependency(String group, String name, String version, Path jar) {}

  private final Path projectRoot;
  private final Path localRepository;
  private final SortedMap<String, Component> componentsByPurl = new TreeMap<>();
  private final SortedSet<String> noticeSections = new TreeSet<>(String.CASE_INSENSITIVE_ORDER);

  private JarNotices(Path projectRoot, Path localRepository) {
    this.projectRoot = projectRoot;
    this.localRepository = localRepository;
  }

  /**
   * Arguments: PROJECT_ROOT LOCAL_REPOSITORY DEPENDENCY_LIST CLASSES_DIRECTORY ARTIFACT VERSION.
   */
  public static void main(String[] arguments) throws Exception {
    JarNotices notices = new JarNotices(Path.of(arguments[0]), Path.of(arguments[1]));
    for (Dependency dependency : readDependencies(Path.of(arguments[2]))) {
      try (ZipFile jar = new ZipFile(dependency.jar().toFile())) {
        if (dependency.group().equals(PROJECT_GROUP_ID)) {
          notices.addShadedContentsOfModule(jar);
        } else {
          notices.addLibrary(dependency, jar);
        }
      }
    }
    notices.writeFiles(Path.of(arguments[3], LEGAL_DIRECTORY), arguments[4], arguments[5]);
  }

  private static List<Dependency> readDependencies(Path listFile) throws IOException {
    List<Dependency> dependencies = new ArrayList<>();
    // The lines of dependencies are indented; the heading is not.
    for (String line : Files.readAllLines(listFile)) {
      Matcher match = DEPENDENCY_LINE.matcher(line);
      if (match.matches()) {
        dependencies.add(
            new Dependency(
                match.group(1), match.group(2), match.group(3), Path.of(match.group(4))));
      } else if (line.startsWith(" ")) {
        throw new IOException("cannot parse the dependency \"" + line + "\" in " + listFile);
      }
    }
    return dependencies;
  }

  /** Adds what another Stallwatch module has shaded, which is not among its Maven dependencies. */
  private void addShadedContentsOfModule(ZipFile jar) throws IOException {
    if (jar.getEntry(LEGAL_DIRECTORY + SBOM_FILE) == null) {
      return;
    }
    for (Component component :
        GSON.fromJson(readEntry(jar, LEGAL_DIRECTORY + SBOM_FILE), Bom.class).components()) {
      componentsByPurl.put(component.purl(), component);
    }
    noticeSections.addAll(
        List.of(readEntry(jar, LEGAL_DIRECTORY + NOTICES_FILE).split(SECTION_SEPARATOR)));
    noticeSections.remove("");
  }

  private void addLibrary(Dependency library, ZipFile jar) throws Exception {
    StringBuilder texts = new StringBuilder();
    for (ZipEntry entry : jar.stream().sorted(Comparator.comparing(ZipEntry::getName)).toList()) {
      if (NOTICE_ENTRY.matcher(entry.getName()).matches()) {
        String text =
            APACHE_TERMS
                .matcher(readEntry(jar, entry.getName()))
                .replaceAll("[The Apache License, Version 2.0: see LICENSE]");
        texts.append("\n--- " + entry.getName() + "\n\n" + text.strip() + "\n");
      }
    }
    String license = readLicenseExpression(library);
    if (texts.isEmpty() && !license.equals("Apache-2.0") && !license.equals("CC0-1.0")) {
      throw new IOException(library.jar() + " has no licence file, which " + license + " requires");
    }

    String description = null;
    List<Component> embedded = null;
    switch (library.name()) {
      case "byte-buddy" -> {
        String version = queryPoms(library, "/project/properties/version.asm").get(0);
        description = "Only its repackaged copy of ASM is included.";
        embedded =
            List.of(createComponent("org.ow2.asm", "asm", version, "BSD-3-Clause", null, null));
      }
      case "jna" -> {
        // JNA's jar has neither libffi's licence nor its version.
        description = "Used under Apache-2.0. Its libjnidispatch.so links libffi statically.";
        embedded = List.of(createComponent(null, "libffi", null, "MIT", null, null));
        texts.append("\n--- libffi\n\n");
        texts.append(Files.readString(projectRoot.resolve("packaging/notices/libffi.txt")));
      }
      default -> {}
    }

    Component component =
        createComponent(
            library.group(), library.name(), library.version(), license, description, embedded);
    componentsByPurl.put(component.purl(), component);
    noticeSections.add(formatHeading(component) + texts + "\n");
  }

  private static String formatHeading(Component component) {
    StringBuilder heading = new StringBuilder(component.name());
    if (component.version() != null) {
      heading.append(" " + component.version() + " (" + component.group() + ")");
    }
    heading.append(": " + component.licenses().get(0).expression() + "\n");
    if (component.components() != null) {
      heading.append(component.description() + "\n");
      component.components().forEach(embedded -> heading.append(formatHeading(embedded)));
    }
    return heading.toString();
  }

  private static Component createComponent(
      String group,
      String name,
      String version,
      String license,
      String description,
      List<Component> embedded) {
    String purl =
        group == null ? "pkg:generic/" + name : "pkg:maven/" + group + "/" + name + "@" + version;
    return new Component(
        "library",
        group,
        name,
        version,
        description,
        List.of(new License(license)),
        purl,
        embedded);
  }

  /** Several licences in a POM are alternatives, according to Maven's POM reference. */
  private String readLicenseExpression(Dependency library) throws Exception {
    List<String> ids = new ArrayList<>();
    for (String name : queryPoms(library, "/project/licenses/license/name")) {
      if (!SPDX_IDS.containsKey(name)) {
        throw new IOException(
            library.name()
                + " has the licence \""
                + name
                + "\": review it, and add it to SPDX_IDS");
      }
      ids.add(SPDX_IDS.get(name));
    }
    return String.join(" OR ", ids);
  }

  /** Returns the values at xpath in the library's POM, or in the nearest parent that has any. */
  private List<String> queryPoms(Dependency library, String xpath) throws Exception {
    List<String> coordinates = List.of(library.group(), library.name(), library.version());
    while (!coordinates.isEmpty()) {
      String name = coordinates.get(1);
      String version = coordinates.get(2);
      Path file =
          localRepository.resolve(
              Path.of(
                  coordinates.get(0).replace('.', '/'),
                  name,
                  version,
                  name + "-" + version + ".pom"));
      Document pom = DocumentBuilderFactory.newInstance().newDocumentBuilder().parse(file.toFile());
      List<String> values = selectTexts(pom, xpath);
      if (!values.isEmpty()) {
        return values;
      }
      coordinates = new ArrayList<>();
      for (String element : List.of("groupId", "artifactId", "version")) {
        coordinates.addAll(selectTexts(pom, "/project/parent/" + element));
      }
    }
    throw new IOException("no POM of " + library.name() + " has " + xpath);
  }

  private static List<String> selectTexts(Document pom, String xpath) throws Exception {
    NodeList nodes =
        (NodeList)
            XPathFactory.newInstance().newXPath().evaluate(xpath, pom, XPathConstants.NODESET);
    List<String> texts = new ArrayList<>();
    for (int index = 0; index < nodes.getLength(); index++) {
      texts.add(nodes.item(index).getTextContent().strip());
    }
    return texts;
  }

  private static String readEntry(ZipFile jar, String name) throws IOException {
    return new String(jar.getInputStream(jar.getEntry(name)).readAllBytes(), UTF_8);
  }

  private void writeFiles(Path outputDirectory, String artifact, String version)
      throws IOException {
    Files.createDirectories(outputDirectory);
    for (String name : List.of("LICENSE", "NOTICE")) {
      Files.copy(
          projectRoot.resolve(name),
          outputDirectory.resolve(name),
          StandardCopyOption.REPLACE_EXISTING);
    }
    Files.writeString(
        outputDirectory.resolve(NOTICES_FILE),
        SECTION_SEPARATOR + String.join(SECTION_SEPARATOR, noticeSections));
    Metadata metadata =
        new Metadata(
            createComponent(PROJECT_GROUP_ID, artifact, version, "Apache-2.0", null, null));
    Bom bom = new Bom("CycloneDX", "1.6", 1, metadata, List.copyOf(componentsByPurl.values()));
    Files.writeString(outputDirectory.resolve(SBOM_FILE), GSON.toJson(bom) + "\n");
  }
}
