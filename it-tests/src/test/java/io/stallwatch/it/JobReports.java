package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import com.networknt.schema.JsonSchema;
import com.networknt.schema.JsonSchemaFactory;
import com.networknt.schema.SpecVersion;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;

/** Reads job reports through the command line, and validates them against the published schema. */
final class JobReports {
  private static final JsonSchema SCHEMA =
      JsonSchemaFactory.getInstance(SpecVersion.VersionFlag.V202012)
          .getSchema(JobReports.class.getResourceAsStream("/account.schema.json"));

  private JobReports() {}

  /** Returns the only job report for {@code jobId} from the files in {@code directories}. */
  static JsonNode loadJobReport(LaunchBuilder launch, String jobId, Path... directories) {
    Object[] arguments =
        Stream.concat(Stream.of("report", "--json", "--job", jobId), Stream.of(directories))
            .toArray();
    JsonNode document =
        ProcessRun.parseJson(launch.startStallwatch(arguments).assertExitCode(0).getStdout());
    assertThat(SCHEMA.validate(document)).isEmpty();
    assertThat(document.path("accounts")).as("%s", document).hasSize(1);
    return document.at("/accounts/0");
  }

  /**
   * Returns the certainty, kind and ranks of the root cause, such as "certain never-arrived [2]".
   */
  static String formatRootCause(JsonNode jobReport) {
    JsonNode rootCause = jobReport.path("verdict");
    return rootCause.path("certainty").asText()
        + " "
        + rootCause.path("kind").asText()
        + " "
        + rootCause.path("ranks");
  }

  /** Returns each rank group as "RANKS ACTIVITY COMPLETED_COLLECTIVES OPERATION". */
  static List<String> listGroups(JsonNode jobReport) {
    List<String> groups = new ArrayList<>();
    for (JsonNode group : jobReport.path("groups")) {
      groups.add(
          String.join(
                  " ",
                  group.path("ranks").toString(),
                  group.path("activity").asText(),
                  group.path("collectives").asText(),
                  group.path("what").asText())
              .strip());
    }
    return groups;
  }
}
