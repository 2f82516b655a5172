package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.MissingNode;
import com.networknt.schema.JsonSchema;
import com.networknt.schema.JsonSchemaFactory;
import com.networknt.schema.SpecVersion;

/** The output of {@code stallwatch status --json}, validated against its schema. */
record StatusJson(JsonNode document) {
  private static final JsonSchema SCHEMA =
      JsonSchemaFactory.getInstance(SpecVersion.VersionFlag.V202012)
          .getSchema(StatusJson.class.getResourceAsStream("/status.schema.json"));

  /** Runs the status command in the environment of {@code launch}. */
  static StatusJson readStatus(LaunchBuilder launch) {
    JsonNode document =
        ProcessRun.parseJson(
            launch.startStallwatch("status", "--json").assertExitCode(0).getStdout());
    assertThat(SCHEMA.validate(document)).isEmpty();
    return new StatusJson(document);
  }

  /** Returns the entry for {@code pid}, or a missing node if there is none. */
  JsonNode findByPid(long pid) {
    return findProcess("/pid", pid);
  }

  /** Returns the first entry for {@code jobId}, or a missing node if there is none. */
  JsonNode findByJobId(Object jobId) {
    return findProcess("/job/id", jobId);
  }

  /** Returns the number of files and directories that were skipped for {@code reason}. */
  int getSkippedCount(String reason) {
    return document.path("skipped").path(reason).asInt();
  }

  private JsonNode findProcess(String pointer, Object expected) {
    for (JsonNode process : document.path("processes")) {
      if (process.at(pointer).asText().equals(expected.toString())) {
        return process;
      }
    }
    return MissingNode.getInstance();
  }
}
