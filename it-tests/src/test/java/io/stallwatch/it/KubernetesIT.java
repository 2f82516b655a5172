package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.UUID;
import java.util.regex.Pattern;
import org.junit.jupiter.api.Test;

/**
 * Tests the shipped manifests. A real API server validates them, and their commands run in
 * namespaces, as under a kubelet.
 */
@Simulated
class KubernetesIT extends ForkingTest {
  private static final Path EXAMPLE_DIRECTORY =
      TestEnvironment.INSTALL_DIRECTORY.resolve("examples/kubernetes");
  private static final Duration LONG_TIMEOUT = Duration.ofMinutes(2);

  private static String findKubernetesProgram(String name) {
    String directory = System.getenv("KUBERNETES_BIN");
    return directory == null ? TestEnvironment.findProgram(name) : directory + "/" + name;
  }

  /** Returns the arguments of the command in {@code manifest} that contains {@code keyword}. */
  private static Object[] readManifestCommand(String manifest, String keyword) {
    List<String> matches =
        Pattern.compile("command: \\[(.*" + keyword + ".*)]")
            .matcher(ProcessRun.readFile(EXAMPLE_DIRECTORY.resolve(manifest)))
            .results()
            .map(match -> match.group(1).replace("\"", ""))
            .toList();
    assertThat(matches).hasSize(1);
    return matches
        .get(0)
        .replace("$(POD_IP):9877", "127.0.0.1:0")
        .replace("$(NODE_NAME)", "gpu-node-3")
        .split(", ", -1);
  }

  private LaunchBuilder createPodLaunch() throws IOException {
    Path recordDirectory = Files.createDirectories(tempDirectory.resolve("host-directory"));
    return Namespaces.mountInstallation(createLaunch(), recordDirectory)
        .setEnv("KUBERNETES_SERVICE_PORT", 443);
  }

  /** Starts a pod whose PID 1 waits for a kernel. */
  private ProcessRun startSolverPod(String name, String timeout) throws IOException {
    LaunchBuilder pod = createPodLaunch();
    Files.writeString(
            pod.getDirectory().resolve("solver"),
            "#!/bin/sh\nexec " + TestEnvironment.getStagedPath("native/spin") + " 120000\n")
        .toFile()
        .setExecutable(true);
    return Namespaces.unsharePidNamespace(pod)
        .setEnv("PATH", pod.getDirectory() + ":" + System.getenv("PATH"))
        .setEnv("HOSTNAME", name)
        .setEnv("STALLWATCH_TIMEOUT", timeout)
        .startCommand(readManifestCommand("job.yaml", "run,"))
        .awaitStderr("stallwatch: monitoring");
  }

  private static long getInitPid(ProcessRun pod) {
    return ProcessHandle.of(pod.getPid()).orElseThrow().children().findFirst().orElseThrow().pid();
  }

  private ProcessRun runLivenessProbe(ProcessRun pod) {
    return createLaunch()
        .setEnv("JAVA_HOME", Jdk.JDK_17.getHome())
        .addWrapper("env", "-u", "STALLWATCH_DIR")
        .addWrapper("nsenter", "--pid", "--mount", "--target=" + getInitPid(pod))
        .startCommand(readManifestCommand("job.yaml", "check,"));
  }

  @Test
  void probesOnlyInitProcessOfSamePod() throws IOException {
    ProcessRun healthyRun = startSolverPod("healthy", "10m");
    ProcessRun stalledRun = startSolverPod("stalled", "1s").awaitStderr("stallwatch: stall");

    assertThat(runLivenessProbe(stalledRun).assertExitCode(1).getStdout())
        .contains("in job stalled is stalled");
    assertThat(runLivenessProbe(healthyRun).assertExitCode(0).getStdout())
        .isEqualTo("OK: process 1 is running\n");

    // On the node, --pid takes the PID in the node's namespace.
    String directoryFlag = "--dir=" + tempDirectory.resolve("host-directory");
    createLaunch()
        .startStallwatch("check", directoryFlag, "--pid=" + getInitPid(stalledRun))
        .assertExitCode(1);
    createLaunch()
        .startStallwatch("check", directoryFlag, "--pid=" + getInitPid(healthyRun))
        .assertExitCode(0);
  }

  @Test
  void passesProbeDespiteUnreadableRecordOfOtherPod() throws IOException {
    ProcessRun healthyRun = startSolverPod("healthy", "10m");
    createLaunch()
        .startJob(
            "Faults.holdLease", Files.createFile(createOtherUserDirectory().resolve("leased.rec")))
        .awaitStdout("lease true");

    runLivenessProbe(healthyRun).assertExitCode(0);
  }

  private Path createOtherUserDirectory() throws IOException {
    Path directory =
        Files.createDirectory(tempDirectory.resolve("host-directory/stallwatch-65534"));
    return Files.setAttribute(Files.setAttribute(directory, "unix:uid", 65534), "unix:mode", 0700);
  }

  @Test
  void exportsStateOfAllUsersPods() throws IOException {
    Namespaces.restrictCapabilities(createPodLaunch(), "-chown")
        .startCommand(readManifestCommand("collector.yaml", "chmod"))
        .assertExitCode(0);
    assertThat(Files.getAttribute(tempDirectory.resolve("host-directory"), "unix:mode"))
        .isEqualTo(041777);
    ProcessRun stalledRun = startSolverPod("stalled", "1s").awaitStderr("stallwatch: stall");
    startSolverPod("healthy", "10m");
    createOtherUserDirectory();
    assertThat(ProcessRun.readFile(EXAMPLE_DIRECTORY.resolve("collector.yaml")))
        .contains("add: [DAC_READ_SEARCH]");
    LaunchBuilder pod =
        Namespaces.unsharePidNamespace(createPodLaunch())
            .addShellWrapper("mount -o remount,bind,ro /run/stallwatch && exec \"$@\"");
    String collector =
        HttpTestClient.awaitServerUrl(
            Namespaces.restrictCapabilities(pod, "+dac_read_search")
                .startCommand(readManifestCommand("collector.yaml", "serve")));

    assertThat(HttpTestClient.fetchBody(collector + "metrics"))
        .containsPattern("hpc_job=\"stalled\".*process=\"1-.*state=\"stalled\",} 1.0")
        .containsPattern("hpc_job=\"healthy\".*process=\"1-.*state=\"running\",} 1.0")
        .contains("reason=\"no_permission\",} 0.0");
    assertThat(HttpTestClient.fetchBody(collector)).contains("gpu-node-3");
    stalledRun.close();
    stalledRun.waitUntil(
        "pod termination",
        () -> HttpTestClient.fetchBody(collector + "metrics").contains("\"vanished\",} 1.0"));
  }

  @Test
  void acceptsShippedManifestsAndRejectsMisspelledField() throws IOException {
    String[] kubectl = startApiServer();
    String job = ProcessRun.readFile(EXAMPLE_DIRECTORY.resolve("job.yaml"));
    Path invalidManifest =
        Files.writeString(tempDirectory.resolve("bad.yaml"), job.replace("periodS", "periods"));

    ProcessRun validRun =
        createLaunch()
            .addWrapper(kubectl)
            .startCommand("apply", "--validate=strict", "-f", EXAMPLE_DIRECTORY);
    assertThat(validRun.awaitExitCode(LONG_TIMEOUT)).as("%s", validRun).isZero();
    assertThat(validRun.getStdout())
        .contains("daemonset.apps/stallwatch created", "job.batch/solver created");
    assertThat(validRun.getStderr()).isEmpty();
    ProcessRun invalidRun =
        createLaunch()
            .addWrapper(kubectl)
            .startCommand("create", "--validate=strict", "-f", invalidManifest);
    assertThat(invalidRun.awaitExitCode(LONG_TIMEOUT)).isOne();
    assertThat(invalidRun.getStderr()).contains("unknown field", "periodseconds");
  }

  /**
   * Starts etcd and kube-apiserver, and returns the kubectl command prefix that connects to the
   * server.
   */
  private String[] startApiServer() throws IOException {
    String etcd = "http://127.0.0.1:" + HttpTestClient.findFreePort();
    int port = HttpTestClient.findFreePort();
    String token = UUID.randomUUID().toString();
    Path tokens = Files.writeString(tempDirectory.resolve("tokens"), token + ",test,test\n");
    Path key = tempDirectory.resolve("key.pem");
    createLaunch()
        .startCommand(TestEnvironment.findProgram("openssl"), "genrsa", "-out", key, 2048)
        .assertExitCode(0);
    createLaunch()
        .startCommand(
            findKubernetesProgram("etcd"),
            "--unsafe-no-fsync",
            "--listen-client-urls=" + etcd,
            "--advertise-client-urls=" + etcd,
            "--listen-peer-urls=http://127.0.0.1:" + HttpTestClient.findFreePort());
    ProcessRun server =
        createLaunch()
            .startCommand(
                findKubernetesProgram("kube-apiserver"),
                "--etcd-servers=" + etcd,
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
                "--secure-port=" + port,
                "--cert-dir=" + tempDirectory.resolve("certificates"),
                "--token-auth-file=" + tokens,
                "--service-cluster-ip-range=10.0.0.0/24",
                "--service-account-issuer=https://127.0.0.1",
                "--service-account-key-file=" + key,
                "--service-account-signing-key-file=" + key);
    String[] kubectl = {
      findKubernetesProgram("kubectl"),
      "--kubeconfig=/dev/null",
      "--cache-dir=cache",
      "--server=https://127.0.0.1:" + port,
      "--certificate-authority=" + tempDirectory.resolve("certificates/apiserver.crt"),
      "--token=" + token
    };
    server.waitUntil(
        "the API server",
        LONG_TIMEOUT,
        () -> {
          Thread.sleep(500); // each poll starts a client process
          return createLaunch()
                  .addWrapper(kubectl)
                  .startCommand("get", "namespace", "default")
                  .awaitExitCode(LONG_TIMEOUT)
              == 0;
        });
    return kubectl;
  }
}
