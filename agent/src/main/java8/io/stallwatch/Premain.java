package io.stallwatch;

import io.stallwatch.agent.AgentTransformer;
import java.lang.instrument.Instrumentation;

/**
 * The {@code -javaagent} entry point. It is compiled for Java 8, so that an unsupported JVM prints
 * a warning and continues unmonitored.
 */
public final class Premain {
  private Premain() {}

  public static void premain(String arguments, Instrumentation instrumentation) {
    try {
      AgentTransformer.startAgent(arguments == null ? "" : arguments, instrumentation);
    } catch (UnsupportedClassVersionError e) {
      logStartupFailure(
          "it runs on Java " + System.getProperty("java.version") + "; use Java 17 or later");
    } catch (Throwable e) {
      logStartupFailure(String.valueOf(e).replaceAll("\\p{Cc}", " "));
    }
  }

  private static void logStartupFailure(String reason) {
    System.err.println("stallwatch: not monitoring this job: " + reason);
  }
}
