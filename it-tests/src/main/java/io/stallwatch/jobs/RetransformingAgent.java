package io.stallwatch.jobs;

import java.lang.instrument.ClassFileTransformer;
import java.lang.instrument.Instrumentation;

/** A second Java agent that retransforms JCudaDriver after the class is loaded, as profilers do. */
public final class RetransformingAgent {
  private RetransformingAgent() {}

  public static void premain(String arguments, Instrumentation instrumentation) {
    instrumentation.addTransformer(new ClassFileTransformer() {}, true);
    Threads.startDaemon(
        "other-agent",
        () -> {
          while (true) {
            for (Class<?> loadedClass : instrumentation.getAllLoadedClasses()) {
              if (loadedClass.getName().equals("jcuda.driver.JCudaDriver")) {
                instrumentation.retransformClasses(loadedClass);
                System.out.println("retransformed");
                return;
              }
            }
            Thread.sleep(20);
          }
        });
  }
}
