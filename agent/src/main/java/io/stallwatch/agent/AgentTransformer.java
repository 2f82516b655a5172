package io.stallwatch.agent;

import java.lang.instrument.ClassFileTransformer;
import java.lang.instrument.Instrumentation;
import java.security.ProtectionDomain;
import org.jspecify.annotations.Nullable;

/**
 * The class file transformer for {@code -javaagent}. No other class of this package requires the
 * module java.instrument.
 */
public final class AgentTransformer implements ClassFileTransformer {
  private static final AgentTransformer TRANSFORMER = new AgentTransformer();

  private AgentTransformer() {}

  public static void startAgent(String arguments, Instrumentation instrumentation) {
    instrumentation.removeTransformer(TRANSFORMER);
    if (Agent.startMonitoring(arguments)) {
      instrumentation.addTransformer(TRANSFORMER);
    }
  }

  @Override
  public byte @Nullable [] transform(
      @Nullable ClassLoader loader,
      @Nullable String className,
      @Nullable Class<?> redefinedClass,
      @Nullable ProtectionDomain protectionDomain,
      byte[] classBytes) {
    return Agent.transformClass(loader, className, classBytes);
  }
}
