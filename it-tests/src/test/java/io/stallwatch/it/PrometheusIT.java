package io.stallwatch.it;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.URLEncoder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

/**
 * Tests the shipped rules, routes and dashboards with real Prometheus, Alertmanager, node_exporter
 * and Pushgateway servers.
 */
@Simulated
class PrometheusIT extends NodeTest {
  private static final Path DASHBOARD_DIRECTORY =
      TestEnvironment.INSTALL_DIRECTORY.resolve("dashboards");
  private static final Duration LONG_TIMEOUT = Duration.ofSeconds(60);

  private final String prometheusAddress = allocateAddress();
  private final String gatewayAddress = allocateAddress();
  private final String collectorAddress = allocateAddress();

  /** The received webhook notifications, such as "/job-owners firing StallwatchJobStuck 4711". */
  private final Set<String> notifications = ConcurrentHashMap.newKeySet();

  private final Set<String> descriptions = ConcurrentHashMap.newKeySet();

  private HttpServer webhook;

  private static String allocateAddress() {
    return "127.0.0.1:" + HttpTestClient.findFreePort();
  }

  @AfterEach
  void stopWebhook() {
    if (webhook != null) {
      webhook.stop(0);
    }
  }

  private void startWebhook() throws IOException {
    webhook = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), 0);
    webhook.createContext(
        "/",
        exchange -> {
          for (JsonNode alert :
              ProcessRun.parseJson(new String(exchange.getRequestBody().readAllBytes(), UTF_8))
                  .path("alerts")) {
            descriptions.add(alert.at("/annotations/description").asText());
            notifications.add(
                String.join(
                    " ",
                    exchange.getRequestURI().getPath(),
                    alert.path("status").asText(),
                    alert.at("/labels/alertname").asText(),
                    alert.at("/labels/hpc_job").asText()));
          }
          exchange.sendResponseHeaders(200, -1);
          exchange.close();
        });
    webhook.start();
  }

  /**
   * Copies the shipped file {@code name} with {@code replacements} applied, which set the test's
   * addresses and shorten the intervals.
   */
  private Path writeTestConfig(String name, Map<String, String> replacements) throws IOException {
    String text = ProcessRun.readFile(DASHBOARD_DIRECTORY.resolve(name));
    for (Map.Entry<String, String> replacement : replacements.entrySet()) {
      assertThat(text).containsPattern(replacement.getKey());
      text = text.replaceAll(replacement.getKey(), replacement.getValue());
    }
    return Files.writeString(tempDirectory.resolve(Path.of(name).getFileName()), text);
  }

  private ProcessRun startMonitoringStack() throws IOException {
    String alertmanager = allocateAddress();
    String nodeExporter = allocateAddress();
    Path textfiles = Files.createDirectory(tempDirectory.resolve("textfiles"));
    startWebhook();
    startGateway(gatewayAddress);
    writeTestConfig("prometheus/rules.yml", Map.of("for: 2m", "for: 2s"));
    Path routes =
        writeTestConfig(
            "alertmanager/alertmanager.yml",
            Map.of(
                "5001",
                "" + webhook.getAddress().getPort(),
                "(group_wait|group_interval): \\w+",
                "$1: 1s"));
    Path config =
        writeTestConfig(
            "prometheus/prometheus.yml",
            Map.of(
                "scrape_interval: 30s",
                "scrape_interval: 1s\n  evaluation_interval: 1s",
                "127.0.0.1:9093",
                alertmanager,
                "127.0.0.1:9877",
                collectorAddress,
                "127.0.0.1:9100",
                nodeExporter,
                "127.0.0.1:9091",
                gatewayAddress));
    createLaunch()
        .startCommand(
            TestEnvironment.findProgram("prometheus-alertmanager"),
            "--config.file=" + routes,
            "--storage.path=data",
            "--web.listen-address=" + alertmanager,
            "--cluster.listen-address=");
    createLaunch()
        .startCommand(
            TestEnvironment.findProgram("prometheus-node-exporter"),
            "--web.listen-address=" + nodeExporter,
            "--collector.disable-defaults",
            "--collector.textfile",
            "--collector.textfile.directory=" + textfiles);
    ProcessRun collectorRun =
        createNodeLaunch()
            .startStallwatch(
                "serve",
                "--listen=" + collectorAddress,
                "--textfile=" + textfiles.resolve("stallwatch.prom"),
                "--push=http://" + gatewayAddress,
                "--interval=500ms");
    createLaunch()
        .startCommand(
            TestEnvironment.findProgram("prometheus"),
            "--config.file=" + config,
            "--storage.tsdb.path=data",
            "--web.listen-address=" + prometheusAddress,
            "--rules.alert.resend-delay=1s")
        .waitUntil(
            "Prometheus",
            LONG_TIMEOUT,
            () ->
                HttpTestClient.fetchBody("http://" + prometheusAddress + "/-/ready")
                    .contains("is Ready"))
        .waitUntil("three targets", LONG_TIMEOUT, () -> queryPrometheus("up == 1").size() == 3);
    return collectorRun;
  }

  private JsonNode queryPrometheus(String expression) {
    return ProcessRun.parseJson(
            HttpTestClient.fetchBody(
                "http://"
                    + prometheusAddress
                    + "/api/v1/query?query="
                    + URLEncoder.encode(expression, UTF_8)))
        .at("/data/result");
  }

  private LaunchBuilder createJobLaunch(int jobId, String options) {
    return createRankLaunch(jobId, 0).addAgent(options);
  }

  private void awaitNotification(ProcessRun run, String notification) {
    run.waitUntil(notification, LONG_TIMEOUT, () -> notifications.contains(notification));
  }

  @Test
  void deliversAndResolvesStallAlertAndPopulatesDashboards() throws IOException {
    ProcessRun collectorRun = startMonitoringStack();
    ProcessRun stalledRun =
        createJobLaunch(4711, "timeout=1s")
            .setEnv("SIM_HANG", "cuCtxSynchronize")
            .startJob("HealthyJobs.failOnceAndSynchronize");
    awaitNotification(stalledRun, "/job-owners firing StallwatchJobStuck 4711");
    assertThat(descriptions)
        .anyMatch(
            text ->
                text.matches(
                    "Likely cause: \\w.*stallwatch report " + stalledRun.getPid() + "-\\w+ on.*"));
    collectorRun.waitUntil(
        "the stall metric from all three targets",
        LONG_TIMEOUT,
        () -> queryPrometheus("stallwatch_process_state{state='stalled'} == 1").size() == 3);
    assertThat(queryPrometheus("node_textfile_scrape_error == 0")).hasSize(1);

    // Job 4712 starts, fails and exits while the collector is stopped, that is, between two
    // scrapes.
    collectorRun.sendSignal("STOP");
    createJobLaunch(4712, "")
        .startJob("Faults.faultAndContinue", "trap_now", "return")
        .assertExitCode(83);
    awaitNotification(
        collectorRun.sendSignal("CONT"), "/job-owners firing StallwatchIncident 4712");

    List<String> queries = new ArrayList<>();
    for (String name : List.of("fleet", "job", "node")) {
      JsonNode dashboard =
          ProcessRun.parseJson(
              ProcessRun.readFile(DASHBOARD_DIRECTORY.resolve("grafana/" + name + ".json")));
      queries.addAll(dashboard.findValuesAsText("expr"));
      dashboard.at("/templating/list").findValuesAsText("query").stream()
          .filter(text -> text.startsWith("label_values"))
          .forEach(
              text ->
                  queries.add(text.replaceAll("label_values\\((\\w+), (\\w+)\\)", "$1{$2!=''}")));
    }
    assertThat(queries).hasSizeGreaterThan(30);
    for (String expression : queries) {
      String expandedExpression =
          expression
              .replace("$user", ".*")
              .replace("$hpc_job", "4711")
              .replace("$instance", collectorAddress)
              .replaceAll("\\$__\\w+", "1m")
              .replaceAll(" or 0 \\* .*", "");
      collectorRun.waitUntil(
          "data for " + expandedExpression, () -> !queryPrometheus(expandedExpression).isEmpty());
    }

    awaitNotification(
        stalledRun.sendSignal("TERM").assertExitCode(143),
        "/job-owners resolved StallwatchJobStuck 4711");
    collectorRun.sendSignal("TERM").assertExitCode(143);
    assertThat(HttpTestClient.fetchBody("http://" + gatewayAddress + "/metrics"))
        .contains("pushgateway_build_info")
        .doesNotContain("stallwatch_");
    assertThat(tempDirectory.resolve("textfiles")).isEmptyDirectory();
  }

  @Test
  void deletesPushedGroupAfterLastProcessExits() {
    ProcessRun collectorRun =
        createNodeLaunch()
            .startStallwatch("serve", "--push=http://" + gatewayAddress, "--interval=200ms")
            .awaitStderr("--push failed and will be retried");
    startGateway(gatewayAddress);
    ProcessRun job =
        createJobLaunch(1, "")
            .startJob("HealthyJobs.printReadyAndSynchronize", STALL_KERNEL_MILLIS);

    collectorRun.waitUntil(
        "the Pushgateway group",
        () ->
            HttpTestClient.fetchBody("http://" + gatewayAddress + "/metrics")
                .contains("stallwatch_process_state"));
    job.sendSignal("TERM").assertExitCode(143);
    collectorRun.waitUntil(
        "deletion of the Pushgateway group",
        () ->
            !HttpTestClient.fetchBody("http://" + gatewayAddress + "/metrics")
                .contains("stallwatch_"));
  }

  @Test
  void pushesFinalStateOfOnlyTheLaunchedJob() {
    startGateway(gatewayAddress);
    createJobLaunch(1, "")
        .startJob("HealthyJobs.printReadyAndSynchronize", STALL_KERNEL_MILLIS)
        .awaitStdout("ready");
    Path program = TestEnvironment.getStagedPath("native/linked");
    Path ptx = TestEnvironment.getStagedPath("kernels.ptx");
    ProcessRun healthyRun =
        createNodeLaunch()
            .setEnv("SLURM_JOB_ID", 2)
            .startStallwatch(
                "run", "--push=http://" + gatewayAddress, "--", program, ptx, "spin", 1)
            .assertExitCode(0);
    createNodeLaunch()
        .setEnv("SLURM_JOB_ID", 3)
        .startStallwatch(
            "run", "--push=http://" + gatewayAddress, "--", program, ptx, "trap_now", 1)
        .assertExitCode(83);

    healthyRun.waitUntil(
        "both exit codes",
        () ->
            HttpTestClient.fetchBody("http://" + gatewayAddress + "/metrics")
                    .lines()
                    .filter(
                        line ->
                            line.matches("stallwatch_process_exit_code.*(\"2\".* 0|\"3\".* 83)"))
                    .count()
                == 2);
    assertThat(HttpTestClient.fetchBody("http://" + gatewayAddress + "/metrics"))
        .doesNotContain("hpc_job=\"1\"");
    healthyRun.waitUntil(
        "the exporters to exit",
        () ->
            ProcessHandle.allProcesses()
                .noneMatch(
                    p -> p.info().commandLine().orElse("").contains("--dir=" + tempDirectory)));
    StatusJson status = StatusJson.readStatus(createNodeLaunch());
    assertThat(status.findByJobId(2).isMissingNode()).isTrue();
    assertThat(status.findByJobId(3).path("state").asText()).isEqualTo("ended");
    assertThat(status.findByJobId(3).path("exit_code").asInt()).isEqualTo(83);
  }
}
