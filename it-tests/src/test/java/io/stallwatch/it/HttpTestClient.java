package io.stallwatch.it;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse.BodyHandlers;
import java.time.Duration;
import java.util.concurrent.atomic.AtomicInteger;

/** An HTTP client for the servers that tests start on loopback. */
public final class HttpTestClient {
  private static final HttpClient CLIENT =
      HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();

  /**
   * Ports are below the kernel's ephemeral range, so that no outgoing connection takes a port
   * before the server binds it.
   */
  private static final AtomicInteger NEXT_PORT =
      new AtomicInteger(20_000 + (int) (ProcessHandle.current().pid() % 100) * 100);

  private HttpTestClient() {}

  public static int findFreePort() {
    while (true) {
      int port = NEXT_PORT.incrementAndGet();
      try (ServerSocket socket = new ServerSocket(port, 1, InetAddress.getLoopbackAddress())) {
        return socket.getLocalPort();
      } catch (IOException e) {
        if (port > 32_000) {
          throw new IllegalStateException("no free port", e);
        }
      }
    }
  }

  /**
   * Returns the response body of a GET request to {@code url}, or an empty string on an I/O error.
   */
  public static String fetchBody(String url) {
    return ProcessRun.callUnchecked(
        () -> {
          try {
            return CLIENT
                .send(
                    HttpRequest.newBuilder(URI.create(url)).timeout(Duration.ofSeconds(15)).build(),
                    BodyHandlers.ofString())
                .body();
          } catch (IOException e) {
            return "";
          }
        });
  }

  /** Sends {@code json} to {@code url}, and returns the response body. */
  public static String sendJson(String method, String url, String json) {
    HttpRequest request =
        HttpRequest.newBuilder(URI.create(url))
            .timeout(Duration.ofMinutes(2))
            .header("Content-Type", "application/json")
            .method(method, HttpRequest.BodyPublishers.ofString(json))
            .build();
    return ProcessRun.callUnchecked(() -> CLIENT.send(request, BodyHandlers.ofString()).body());
  }

  /** Waits until the exporter {@code server} logs its URL, and returns the URL. */
  public static String awaitServerUrl(ProcessRun server) {
    return server
        .awaitStderr("/\n")
        .getStderr()
        .replaceAll("(?s).*exporting on (http://\\S+).*", "$1");
  }
}
