package io.stallwatch.collector.commands;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.networknt.schema.JsonSchemaFactory;
import com.networknt.schema.SpecVersion;
import com.networknt.schema.ValidationMessage;
import io.stallwatch.collector.ReleaseFixtures;
import io.stallwatch.collector.node.MonitoredProcess;
import io.stallwatch.collector.ranks.JobReport;
import io.stallwatch.collector.ranks.JobReportLoader;
import io.stallwatch.collector.ranks.ReportSources;
import io.stallwatch.evidence.GpuInspection;
import io.stallwatch.format.Json;
import io.stallwatch.record.JsonName;
import io.stallwatch.report.Report;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.reflect.ParameterizedType;
import java.lang.reflect.RecordComponent;
import java.lang.reflect.Type;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Checks that JSON documents retain the members, types and ids of release 0.2.0. Members may be
 * added.
 */
class JsonContractTest {
  private static final ObjectMapper MAPPER = new ObjectMapper();

  /** Paths of the strings that hold prose, the scan time or the owner of the extracted files. */
  private static final Pattern UNPINNED_PATHS =
      Pattern.compile(".*/(summary|text|advice|next|attempt|doing|user|missing/\\d+)|status/time");

  /** Values that differ from release 0.2.0 by design: a fatal error's thread has no stack. */
  private static final Set<String> CHANGED_PATHS =
      Set.of(
          "account/accounts/1/verdict/line",
          "account/accounts/1/verdict/stack",
          "account/accounts/1/groups/1/line",
          "report/threads/0/doing");

  @TempDir Path directory;

  @Test
  void declaresEveryReleasedMember() throws IOException {
    List<String> members = new ArrayList<>();
    collectMembers("report", Report.class, members);
    collectMembers("job-report", JobReport.Document.class, members);
    collectMembers("status", StatusCommand.StatusDocument.class, members);
    collectMembers("inspection", GpuInspection.class, members);

    assertThat(members)
        .containsAll(ReleaseFixtures.readExpectedOutput("json-members.txt").lines().toList());
  }

  @Test
  void rejectsMemberWithoutExplicitName() {
    record Unannotated(int rowCount) {}

    assertThatThrownBy(() -> Json.toJson(new Unannotated(1))).hasMessageContaining("@JsonName");
  }

  @Test
  void preservesReleasedStatusFormat() throws IOException {
    String status =
        Json.toJson(StatusCommand.StatusDocument.fromScan(ReleaseFixtures.scanRecords(directory)));

    assertCompatible("status", status, ReleaseFixtures.readExpectedOutput("status.json"));
  }

  @Test
  void preservesReleasedJobReportFormat() throws IOException {
    List<Path> files =
        Stream.concat(
                ReleaseFixtures.extractRecords(directory).stream(),
                ReleaseFixtures.extractReports(directory).stream())
            .toList();
    List<JobReport> jobReports =
        JobReportLoader.loadReports(
            files,
            variables -> true,
            null,
            (file, error) -> {
              throw new UncheckedIOException(file.toString(), error);
            });

    assertCompatible(
        "account",
        Json.toJson(new JobReport.Document(JobReport.SCHEMA_VERSION, jobReports)),
        ReleaseFixtures.readExpectedOutput("job-report.json"));
  }

  @ParameterizedTest
  @ValueSource(strings = {"2803", "3947"})
  void preservesReleasedProcessReportFormat(String pid) throws IOException {
    Path recordFile =
        ReleaseFixtures.extractRecords(directory).stream()
            .filter(file -> file.getFileName().toString().contains("-" + pid + "-"))
            .findFirst()
            .orElseThrow();

    assertCompatible(
        "report",
        Json.toJson(ReportSources.readReport(recordFile, true)),
        ReleaseFixtures.readExpectedOutput("report-" + pid + ".json"));
  }

  @Test
  void roundTripsStoredReports() throws IOException {
    List<Path> files = ReleaseFixtures.extractReports(directory);

    assertThat(files).hasSize(8);
    for (Path file : files) {
      assertCompatible(
          "report", Json.toJson(ReportSources.readReport(file, true)), Files.readString(file));
    }
  }

  @ParameterizedTest
  @CsvSource({"exit_code, exitCode", "ended, finished", "stall, hang", "since, start"})
  void rejectsStatusWithRenamedMemberOrId(String name, String replacement) throws IOException {
    String status =
        ReleaseFixtures.readExpectedOutput("status.json")
            .replace('"' + name + '"', '"' + replacement + '"');

    assertThat(validateDocument("status", status)).isNotEmpty();
  }

  @Test
  void acceptsEveryStateInStatusSchema() throws IOException {
    for (String state : MonitoredProcess.STATES) {
      String status =
          ReleaseFixtures.readExpectedOutput("status.json").replace("\"ended\"", '"' + state + '"');
      assertThat(validateDocument("status", status)).isEmpty();
    }
  }

  /**
   * Asserts that both documents match the schema, and that {@code actual} contains all values of
   * {@code expected}.
   */
  private static void assertCompatible(String schemaName, String actual, String expected)
      throws IOException {
    assertThat(validateDocument(schemaName, expected)).isEmpty();
    assertThat(validateDocument(schemaName, actual)).isEmpty();
    assertContainsValues(schemaName, MAPPER.readTree(actual), MAPPER.readTree(expected));
  }

  private static Set<ValidationMessage> validateDocument(String schemaName, String document)
      throws IOException {
    return JsonSchemaFactory.getInstance(SpecVersion.VersionFlag.V202012)
        .getSchema(Files.readString(Path.of("../docs", schemaName + ".schema.json")))
        .validate(MAPPER.readTree(document));
  }

  private static void assertContainsValues(String path, JsonNode actual, JsonNode expected) {
    if (CHANGED_PATHS.contains(path) && !actual.isMissingNode()) {
      return;
    }
    assertThat(actual.getNodeType()).as(path).isEqualTo(expected.getNodeType());
    if (expected.isObject()) {
      for (Map.Entry<String, JsonNode> member : expected.properties()) {
        assertContainsValues(
            path + "/" + member.getKey(), actual.path(member.getKey()), member.getValue());
      }
    } else if (expected.isArray()) {
      assertThat(actual).as(path).hasSameSizeAs(expected);
      for (int index = 0; index < expected.size(); index++) {
        assertContainsValues(path + "/" + index, actual.get(index), expected.get(index));
      }
    } else if (!expected.isTextual() || !UNPINNED_PATHS.matcher(path).matches()) {
      assertThat(actual.asText()).as(path).isEqualTo(expected.asText());
    }
  }

  /** Adds a line such as "report.suspects[].grid[] integer" for each scalar under {@code type}. */
  private static void collectMembers(String path, Type type, List<String> members) {
    if (type instanceof ParameterizedType container) {
      Type[] arguments = container.getActualTypeArguments();
      String suffix = container.getRawType().equals(Map.class) ? ".*" : "[]";
      collectMembers(path + suffix, arguments[arguments.length - 1], members);
    } else if (type instanceof Class<?> recordClass && recordClass.isRecord()) {
      for (RecordComponent component : recordClass.getRecordComponents()) {
        JsonName name = component.getAnnotation(JsonName.class);
        assertThat(name).as("@JsonName of %s in %s", component, path).isNotNull();
        collectMembers(path + "." + name.value(), component.getGenericType(), members);
      }
    } else {
      members.add(path + " " + getJsonType((Class<?>) type));
    }
  }

  private static String getJsonType(Class<?> type) {
    return switch (type.getSimpleName().toLowerCase(Locale.ROOT)) {
      case "int", "integer", "long" -> "integer";
      case "double" -> "number";
      case "boolean" -> "boolean";
      case "string" -> "string";
      // Gson would write an enum constant's Java name.
      default -> throw new AssertionError(type + " is not a JSON scalar, list, map or record");
    };
  }
}
