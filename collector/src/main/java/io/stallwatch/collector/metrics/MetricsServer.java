package io.stallwatch.collector.metrics;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import io.stallwatch.collector.page.StatusPage;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.concurrent.Executors;
import java.util.function.Supplier;

/** Serves /metrics, /healthz and the status page. */
public final class MetricsServer {
  /**
   * Requests within this interval share one cached response, so a burst of requests costs one scan
   * and one buffer.
   */
  private static final long CACHE_TTL_NANOS = 100_000_000;

  /**
   * Even if user-supplied text reached the page as markup, this policy would prevent it from
   * running scripts or sending data.
   */
  private static final String CONTENT_SECURITY_POLICY =
      "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:;"
          + " base-uri 'none'; form-action 'self'";

  private static final class CachedResponse {
    private final Supplier<byte[]> bodySupplier;
    private byte[] cachedBody = {};
    private long createdNanos = System.nanoTime() - CACHE_TTL_NANOS;

    CachedResponse(Supplier<byte[]> bodySupplier) {
      this.bodySupplier = bodySupplier;
    }

    synchronized byte[] getBody() {
      if (System.nanoTime() - createdNanos >= CACHE_TTL_NANOS) {
        cachedBody = bodySupplier.get();
        createdNanos = System.nanoTime();
      }
      return cachedBody;
    }
  }

  private MetricsServer() {}

  /** Starts the HTTP server on {@code address}, and returns the bound address. */
  public static InetSocketAddress startServer(
      InetSocketAddress address, Metrics metrics, String hostname) throws IOException {
    // Each connection occupies a thread while it reads or writes, so both phases have a timeout,
    // in seconds.
    System.setProperty("sun.net.httpserver.maxReqTime", "5");
    System.setProperty("sun.net.httpserver.maxRspTime", "20");
    System.setProperty("sun.net.httpserver.nodelay", "true");
    System.setProperty("jdk.httpserver.maxConnections", "2000");
    CachedResponse metricsResponse =
        new CachedResponse(
            () -> {
              metrics.refreshScan();
              return metrics.formatScrape();
            });
    CachedResponse pageResponse =
        new CachedResponse(
            () -> StatusPage.renderPage(hostname, metrics.refreshScan()).getBytes(UTF_8));
    byte[] stylesheet = StatusPage.readResource("page.css");
    byte[] script = StatusPage.readResource("page.js");
    HttpServer server = HttpServer.create(address, 512);
    server.setExecutor(Executors.newCachedThreadPool());
    server.createContext(
        "/",
        exchange -> {
          try (exchange) {
            switch (exchange.getRequestMethod().matches("GET|HEAD")
                ? exchange.getRequestURI().getPath()
                : "") {
              case "/metrics" ->
                  sendResponse(exchange, 200, Metrics.CONTENT_TYPE, metricsResponse.getBody());
              case "/" ->
                  sendResponse(exchange, 200, "text/html; charset=utf-8", pageResponse.getBody());
              case "/page.css" ->
                  sendResponse(exchange, 200, "text/css; charset=utf-8", stylesheet);
              case "/page.js" ->
                  sendResponse(exchange, 200, "text/javascript; charset=utf-8", script);
              case "/healthz" -> sendResponse(exchange, 200, "text/plain", "ok\n".getBytes(UTF_8));
              case "" ->
                  sendResponse(
                      exchange,
                      405,
                      "text/plain",
                      "method not allowed; use GET or HEAD\n".getBytes(UTF_8));
              default ->
                  sendResponse(
                      exchange,
                      404,
                      "text/plain",
                      "not found; valid paths are /, /metrics and /healthz\n".getBytes(UTF_8));
            }
          }
        });
    server.start();
    return server.getAddress();
  }

  private static void sendResponse(
      HttpExchange exchange, int statusCode, String contentType, byte[] body) throws IOException {
    exchange.getResponseHeaders().set("Content-Type", contentType);
    exchange.getResponseHeaders().set("Content-Security-Policy", CONTENT_SECURITY_POLICY);
    exchange.getResponseHeaders().set("Cache-Control", "no-store");
    exchange.getResponseHeaders().set("X-Content-Type-Options", "nosniff");
    boolean isHeadRequest = exchange.getRequestMethod().equals("HEAD");
    exchange.sendResponseHeaders(statusCode, isHeadRequest ? -1 : body.length);
    // Write in 64 KiB chunks: for each connection, the server retains a buffer as large as the
    // largest write.
    for (int offset = 0; !isHeadRequest && offset < body.length; offset += 1 << 16) {
      exchange.getResponseBody().write(body, offset, Math.min(1 << 16, body.length - offset));
    }
  }
}
