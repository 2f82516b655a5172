package io.stallwatch.agent;

import io.stallwatch.bootstrap.SettingsEncoder;
import io.stallwatch.config.OptionException;
import io.stallwatch.config.OptionParser;
import io.stallwatch.config.Options;
import io.stallwatch.jcuda.JCudaProbe;
import io.stallwatch.jni.ClassRetransformer;
import io.stallwatch.jni.NativeCore;
import io.stallwatch.jni.NativeLibraryLoader;
import io.stallwatch.job.Job;
import io.stallwatch.job.RecordRetention;
import io.stallwatch.jvm.JvmThreads;
import io.stallwatch.record.RecordDirectory;
import io.stallwatch.reporter.InProcessReporter;
import io.stallwatch.reporter.ShutdownMonitor;
import io.stallwatch.text.Text;
import java.io.IOException;
import org.jspecify.annotations.Nullable;

/**
 * Installs the probes. The agent starts no thread and retains no file before the first GPU call.
 * The startup path avoids lambdas, logging and JMX, which initialize slowly and would initialize
 * before the application has configured them.
 */
public final class Agent {

  private static final JCudaProbe JCUDA_PROBE = new JCudaProbe();
  private static String allArguments = "";
  private static boolean loadAttempted;
  private static boolean coreLoaded;
  private static boolean retransformed;

  private Agent() {}

  /**
   * Called by agent_loader.c under {@code stallwatch run}. Returns true if loaded classes must be
   * passed to {@link #transformClass}.
   */
  static boolean startUnderRun() {
    // In-process reports need java.management; without it, the core monitors the process as a
    // native program.
    return ModuleLayer.boot().findModule("java.management").isPresent() && startMonitoring("");
  }

  /**
   * Returns the instrumented bytecode of class {@code className}, or null to leave the class
   * unchanged.
   */
  static byte @Nullable [] transformClass(
      @Nullable ClassLoader loader, @Nullable String className, byte[] classBytes) {
    return JCUDA_PROBE.transformClass(loader, className, classBytes);
  }

  /**
   * Loads and configures the native core. Repeated calls configure the same instance, and later
   * {@code arguments} override earlier ones. Returns true if loaded classes must be passed to
   * {@link #transformClass}.
   */
  static synchronized boolean startMonitoring(String arguments) {
    allArguments += "," + arguments;
    Options options;
    try {
      options =
          Options.loadOptions(OptionParser.splitAgentArguments(allArguments), System.getenv());
    } catch (OptionException e) {
      System.err.println("stallwatch: " + e.getMessage());
      Runtime.getRuntime().halt(2);
      return false;
    }
    if (!loadAttempted) {
      loadAttempted = true;
      coreLoaded = loadCore(options);
    }
    if (!coreLoaded) {
      return false;
    }
    int userId = NativeCore.getUserId();

    String runtimeDescription =
        System.getProperty("java.vm.name") + " " + System.getProperty("java.vm.version");
    NativeCore.configureCore(
        SettingsEncoder.encodeStruct(
            options,
            userId,
            getProgramName(),
            runtimeDescription,
            NativeLibraryLoader.getAgentJar(),
            System.getenv(Job.METRICS_ID_VARIABLE) != null),
        InProcessReporter.class,
        JvmThreads.getSystemGroup());
    RecordRetention.pruneRecords(
        RecordDirectory.getPrimaryDirectory(options.getRecordDirectory(), userId),
        userId,
        System.currentTimeMillis());
    if (!options.isProbeEnabled("jcuda")) {
      return false;
    }
    if (!retransformed) {
      retransformed = true;
      instrumentLoadedClasses();
    }
    return true;
  }

  /** An AOT cache or an earlier agent can load JCuda's classes before this agent starts. */
  private static void instrumentLoadedClasses() {
    int jvmtiError = ClassRetransformer.retransformJCuda(Agent.class);
    if (jvmtiError != 0) {
      System.err.println(
          "stallwatch: cannot instrument JCuda classes that were loaded before the agent (JVMTI error "
              + jvmtiError
              + "): only the driver probe monitors their calls, without Java call sites");
    }
  }

  private static boolean loadCore(Options options) {
    try {
      NativeLibraryLoader.loadLibrary(options.getRecordDirectory());
      ShutdownMonitor.installHook();
      return true;
    } catch (IOException e) {
      logStartupFailure(String.valueOf(e.getMessage()));
    } catch (IllegalCallerException e) {
      logStartupFailure("native access is denied; add --enable-native-access=ALL-UNNAMED");
    }
    return false;
  }

  private static void logStartupFailure(String reason) {
    System.err.println(
        "stallwatch: not monitoring this job: " + Text.escapeControlCharacters(reason));
  }

  /**
   * Returns the name of the main class or jar. The program arguments are omitted because they may
   * contain secrets.
   */
  private static String getProgramName() {
    String mainClassOrJar = System.getProperty("sun.java.command", "").split(" ", 2)[0];
    return mainClassOrJar.substring(mainClassOrJar.lastIndexOf('/') + 1);
  }
}
