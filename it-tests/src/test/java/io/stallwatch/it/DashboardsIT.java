package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

/**
 * Tests the shipped panels and rules over minutes of data. promtool replays the output of a real
 * exporter at the Prometheus default of one scrape per minute. Query variables are substituted as
 * Grafana documents.
 */
@Simulated
class DashboardsIT extends NodeTest {
  private static final Path DASHBOARD_DIRECTORY =
      TestEnvironment.INSTALL_DIRECTORY.resolve("dashboards");

  private record Query(String panel, String expression) {}

  /**
   * Returns the queries of dashboard {@code name} with every variable set to "All", as in a link
   * from the fleet dashboard.
   */
  private static List<Query> readQueries(String name) {
    JsonNode dashboard =
        ProcessRun.parseJson(
            ProcessRun.readFile(DASHBOARD_DIRECTORY.resolve("grafana/" + name + ".json")));
    List<Query> queries = new ArrayList<>();
    for (JsonNode panel : dashboard.path("panels")) {
      for (JsonNode target : panel.path("targets")) {
        // The rate interval is four times the query's minimum step, or four times the data source
        // default of 15 s.
        String rateInterval = target.path("interval").asText().equals("1m") ? "4m" : "1m";
        String text =
            target
                .path("expr")
                .asText()
                .replace("$__rate_interval", rateInterval)
                .replace("$__range", "6h")
                .replace("$instance", "n1");
        for (JsonNode variable : dashboard.at("/templating/list")) {
          text =
              text.replace(
                  "$" + variable.path("name").asText(), variable.path("allValue").asText("All"));
        }
        queries.add(new Query(panel.path("title").asText(), text));
      }
    }
    return queries;
  }

  private static List<Query> readAllQueries() {
    return List.of("fleet", "job", "node").stream()
        .flatMap(name -> readQueries(name).stream())
        .toList();
  }

  private static Map<String, Object> createExpectation(String expression, boolean expectsData) {
    return Map.of(
        "expr",
        "count(" + expression + ") > bool 0 or vector(0)",
        "eval_time",
        "10m30s",
        "exp_samples",
        List.of(Map.of("labels", "{}", "value", expectsData ? 1 : 0)));
  }

  /**
   * Repeats each sample of {@code metrics} for ten minutes. Timestamp metrics advance unless {@code
   * isExporterDown} is true.
   */
  private void replayMetrics(
      String metrics, boolean isExporterDown, List<Map<String, Object>> expectations)
      throws IOException {
    List<Map<String, String>> series = new ArrayList<>();
    for (String line : metrics.lines().filter(line -> line.startsWith("stallwatch_")).toList()) {
      String name = line.substring(0, line.lastIndexOf(' '));
      String value = line.substring(name.length() + 1).replace("E", "e");
      if (!name.contains("instance=")) {
        name = (name.contains("{") ? name : name + "{}").replaceFirst("\\{", "{instance=\"n1\",");
      }
      boolean isTimestamp = name.matches("\\w+(heartbeat|scan)_timestamp.*");
      series.add(
          Map.of(
              "series",
              name,
              "values",
              isTimestamp ? isExporterDown ? "0x11" : "0+60x11" : value + "x11"));
    }
    Map<String, Object> test =
        Map.of("interval", "1m", "input_series", series, "promql_expr_test", expectations);
    Path file = Files.createTempFile(tempDirectory, "replay", ".yml");
    Files.copy(DASHBOARD_DIRECTORY.resolve("prometheus/rules.yml"), Path.of(file + ".rules"));
    new ObjectMapper()
        .writeValue(
            file.toFile(), Map.of("rule_files", List.of(file + ".rules"), "tests", List.of(test)));
    createLaunch()
        .startCommand(TestEnvironment.findProgram("promtool"), "test", "rules", file)
        .assertExitCode(0);
  }

  @Test
  void returnsPanelDataOnlyIfMetricsExist() throws IOException {
    createRankLaunch(4711, 0)
        .addAgent("timeout=1s")
        .setEnv("SIM_HANG", "cuCtxSynchronize")
        .startJob("HealthyJobs.failOnceAndSynchronize")
        .awaitStderr("next: ");
    String metrics =
        HttpTestClient.fetchBody(HttpTestClient.awaitServerUrl(startCollector(0)) + "metrics");
    List<Map<String, Object>> expectations = new ArrayList<>();
    for (Query query : readAllQueries()) {
      boolean isCountPanel =
          query
              .panel()
              .matches("Unhealthy processes|GPUs held by unhealthy processes|Monitored processes");
      expectations.add(
          createExpectation("(" + query.expression() + ")" + (isCountPanel ? " == 1" : ""), true));
    }

    replayMetrics(metrics, false, expectations);
    replayMetrics(
        "",
        false,
        readAllQueries().stream()
            .map(query -> createExpectation(query.expression(), false))
            .toList());
  }

  @Test
  void clearsStallAlertAfterExporterExits() throws IOException {
    String gateway = "127.0.0.1:" + HttpTestClient.findFreePort();
    startGateway(gateway);
    ProcessRun job =
        Namespaces.unsharePidNamespace(createRankLaunch(1, 0))
            .startMonitored(
                "timeout=1s,kill-after=5s,push=http://" + gateway,
                TestEnvironment.getStagedPath("native/spin"),
                LONG_KERNEL_MILLIS);
    List<String> stalledSamples = new ArrayList<>();
    job.waitUntil(
        "the pushed stall metric",
        () -> {
          String pushedMetrics = HttpTestClient.fetchBody("http://" + gateway + "/metrics");
          return pushedMetrics.matches("(?s).*state=\"stalled\"[^\\n]*} 1\\n.*")
              && stalledSamples.add(pushedMetrics);
        });
    job.assertExitCode(81);
    assertThat(HttpTestClient.fetchBody("http://" + gateway + "/metrics"))
        .doesNotContain("stallwatch_process_exit_code");

    for (boolean isExporterDown : new boolean[] {false, true}) {
      List<Map<String, Object>> expectations = new ArrayList<>();
      expectations.add(
          createExpectation("ALERTS{alertname='StallwatchJobStuck'}", !isExporterDown));
      readQueries("fleet").stream()
          .filter(
              query -> query.panel().matches("(?i).*(unhealthy|state|wasted|monitored|progress).*"))
          .forEach(
              query -> expectations.add(createExpectation(query.expression(), !isExporterDown)));
      replayMetrics(stalledSamples.get(0), isExporterDown, expectations);
    }
  }

  @Test
  void provisionsSeparateDataSourceWithScrapeInterval() {
    String source =
        ProcessRun.readFile(
            DASHBOARD_DIRECTORY.resolve("grafana/provisioning/datasources/stallwatch.yml"));
    String interval =
        ProcessRun.readFile(DASHBOARD_DIRECTORY.resolve("prometheus/prometheus.yml"))
            .replaceAll("(?s).*scrape_interval: (\\w+).*", "$1");

    assertThat(source)
        .doesNotContain("name: Prometheus", "isDefault")
        .contains("timeInterval: " + interval);
  }
}
