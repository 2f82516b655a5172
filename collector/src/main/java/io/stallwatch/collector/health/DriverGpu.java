package io.stallwatch.collector.health;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * A GPU that NVIDIA's kernel driver has enumerated on the PCI bus, whether or not it is functional.
 */
record DriverGpu(String busId, int minorNumber) {
  private static final Pattern MINOR_NUMBER_PATTERN =
      Pattern.compile("(?m)^Device Minor:\\s*(\\d{1,4})\\s*$");
  private static final Pattern EXCLUDED_PATTERN =
      Pattern.compile("(?m)^(GPU Excluded|Blacklisted):\\s*Yes");

  /**
   * Returns the GPUs that this process can access, all of which NVML should enumerate. In a
   * container or a job, the device files of other GPUs are absent or not writable.
   */
  static List<DriverGpu> listAccessibleGpus() throws IOException {
    List<DriverGpu> gpus = new ArrayList<>();
    File[] gpuDirectories = new File("/proc/driver/nvidia/gpus").listFiles();
    for (File gpuDirectory : gpuDirectories == null ? new File[0] : gpuDirectories) {
      Path informationFile = gpuDirectory.toPath().resolve("information");
      String information =
          Files.isReadable(informationFile) ? Files.readString(informationFile, ISO_8859_1) : "";
      Matcher minorNumberMatcher = MINOR_NUMBER_PATTERN.matcher(information);
      if (minorNumberMatcher.find()
          && !EXCLUDED_PATTERN.matcher(information).find()
          && Files.isWritable(Path.of("/dev/nvidia" + minorNumberMatcher.group(1)))) {
        gpus.add(
            new DriverGpu(gpuDirectory.getName(), Integer.parseInt(minorNumberMatcher.group(1))));
      }
    }
    gpus.sort(Comparator.comparing(DriverGpu::busId));
    return gpus;
  }
}
