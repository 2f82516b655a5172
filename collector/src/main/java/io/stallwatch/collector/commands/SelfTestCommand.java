package io.stallwatch.collector.commands;

import io.stallwatch.collector.drill.SelfTest;
import io.stallwatch.collector.launcher.RuntimeFileCache;
import io.stallwatch.config.OptionException;
import io.stallwatch.jni.NativeCore;
import io.stallwatch.jni.NativeLibraryLoader;
import java.io.File;
import java.io.IOException;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

@Command(
    description =
        "Run a self-test on this node's GPU: a healthy job, a stall, a deadlock, an abort and a hung exit.")
final class SelfTestCommand implements Callable<Integer> {
  @Option(
      names = "--fault",
      description = "Also trigger a real GPU fault, which the driver may log as an Xid.")
  private boolean includesFault;

  @Mixin private final DirectoryOptions directoryOptions = new DirectoryOptions();

  @Override
  public Integer call() throws IOException, InterruptedException, OptionException {
    File baseDirectory = directoryOptions.getBaseDirectory().toFile();
    NativeLibraryLoader.loadLibrary(baseDirectory);
    return SelfTest.runScenarios(
            RuntimeFileCache.openCache(baseDirectory, NativeCore.getUserId()).resolveAgentJar(),
            includesFault,
            Main.STDOUT)
        ? 0
        : 1;
  }
}
