package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;

/**
 * Controls headless Chromium through ChromeDriver on loopback. The browser is killed with the
 * test's other processes.
 */
final class Browser {
  private static final Duration LONG_TIMEOUT = Duration.ofSeconds(60);

  private final ProcessRun driver;
  private String address = "http://127.0.0.1:" + HttpTestClient.findFreePort();

  Browser(LaunchBuilder launch) {
    driver =
        launch
            .setEnv("TMPDIR", launch.getDirectory())
            .startCommand(
                TestEnvironment.findProgram("chromedriver"),
                "--port=" + address.replaceAll(".*:", ""));
    waitUntil("ChromeDriver", () -> !HttpTestClient.fetchBody(address + "/status").isEmpty());
    List<String> flags =
        new ArrayList<>(
            List.of(
                "--headless",
                "--disable-gpu",
                "--disable-quic",
                "--no-first-run",
                "--disable-background-networking",
                "--disable-component-update",
                "--disable-sync",
                "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
                "--user-data-dir=" + launch.getDirectory().resolve("profile")));
    flags.addAll(Namespaces.IS_ROOT ? List.of("--no-sandbox") : List.of());
    Map<String, Object> capabilities =
        Map.of(
            "goog:chromeOptions",
                Map.of("binary", TestEnvironment.findProgram("chromium"), "args", flags),
            "goog:loggingPrefs", Map.of("browser", "ALL"));
    JsonNode session =
        postCommand("/session", Map.of("capabilities", Map.of("alwaysMatch", capabilities)));
    address += "/session/" + session.path("sessionId").asText();
  }

  private JsonNode postCommand(String path, Map<String, ?> body) {
    String json = ProcessRun.callUnchecked(() -> new ObjectMapper().writeValueAsString(body));
    JsonNode value =
        ProcessRun.parseJson(HttpTestClient.sendJson("POST", address + path, json)).path("value");
    assertThat(value.has("error")).as("%s", value).isFalse();
    return value;
  }

  /**
   * Emulates a screen of {@code widthPixels} that prefers {@code colorScheme}, "light" or "dark".
   */
  Browser emulateScreen(int widthPixels, String colorScheme) {
    executeDevToolsCommand(
        "Emulation.setDeviceMetricsOverride",
        Map.of("width", widthPixels, "height", 700, "deviceScaleFactor", 1, "mobile", false));
    executeDevToolsCommand(
        "Emulation.setEmulatedMedia",
        Map.of("features", List.of(Map.of("name", "prefers-color-scheme", "value", colorScheme))));
    return this;
  }

  private void executeDevToolsCommand(String command, Map<String, ?> parameters) {
    postCommand("/goog/cdp/execute", Map.of("cmd", command, "params", parameters));
  }

  Browser openUrl(String url) {
    postCommand("/url", Map.of("url", url));
    return this;
  }

  /** Returns the value of the JavaScript {@code expression} as text. */
  String evaluateScript(String expression) {
    return postCommand("/execute/sync", Map.of("script", "return " + expression, "args", List.of()))
        .asText();
  }

  /** Returns the text of the visible elements that match {@code selector}. */
  String getVisibleText(String selector) {
    return evaluateScript(
        "[...document.querySelectorAll('%s')].filter(e => e.checkVisibility()).map(e => e.innerText).join('\\n')"
            .formatted(selector));
  }

  private String findElement(String selector) {
    JsonNode response = postCommand("/element", Map.of("using", "css selector", "value", selector));
    return "/element/" + response.elements().next().asText();
  }

  void sendKeys(String selector, String keys) {
    postCommand(findElement(selector) + "/value", Map.of("text", keys));
  }

  void clickElement(String selector) {
    postCommand(findElement(selector) + "/click", Map.of());
  }

  /** Returns the console errors and warnings that were logged since the previous call. */
  List<String> readConsoleErrors() {
    return postCommand("/se/log", Map.of("type", "browser")).findValuesAsText("message");
  }

  void waitUntil(String description, Callable<Boolean> condition) {
    driver.waitUntil(description, LONG_TIMEOUT, condition);
  }

  void awaitText(String selector, String expectedText) {
    try {
      waitUntil(expectedText, () -> getVisibleText(selector).contains(expectedText));
    } catch (AssertionError e) {
      assertThat(getVisibleText(selector)).contains(expectedText);
    }
  }
}
