package io.stallwatch.collector.health;

import com.sun.jna.Memory;
import com.sun.jna.NativeLibrary;
import com.sun.jna.Pointer;
import com.sun.jna.ptr.PointerByReference;
import java.io.File;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.OptionalInt;
import java.util.Set;

/**
 * Reads the health of the GPUs from NVML, which users cannot forge. Any NVML call can hang on a
 * faulty node.
 */
public final class NvmlHealthCheck {
  // The numeric constants in this class are from nvml.h.
  private static final int NOT_SUPPORTED = 3;
  private static final int UNKNOWN_ERROR = 999;
  private static final int MEMORY_ERROR_TYPE_UNCORRECTED = 1;
  private static final int VOLATILE_ECC = 0;

  /** The NVML results that indicate a faulty GPU, regardless of which function returns them. */
  private static final Map<Integer, String> FAULTS_BY_RESULT =
      Map.of(
          8, "has insufficient power",
          11, "has an interrupt (IRQ) error",
          15, "has fallen off the bus",
          16, "needs a reset");

  private static final int RECOVERY_ACTION_FIELD = 230;
  private static final int NO_ACTION = 0;
  private static final Map<Integer, String> RECOVERY_ACTIONS =
      Map.of(
          1, "needs a reset",
          2, "needs a node reboot",
          3, "needs its peer-to-peer traffic drained",
          4, "needs a reset after its jobs have exited");

  // The size of nvmlFieldValue_t, and the offsets of its nvmlReturn and value.
  private static final int FIELD_BYTES = 40;
  private static final int FIELD_RESULT_OFFSET = 28;
  private static final int FIELD_VALUE_OFFSET = 32;

  /**
   * The GPU health of the node, according to NVML.
   *
   * @param gpuCount the number of GPUs that NVML enumerates
   * @param faults the reasons that the node should accept no more jobs
   * @param warnings the conditions of GPUs that are still usable
   */
  public record HealthResult(int gpuCount, List<String> faults, List<String> warnings) {
    public static final HealthResult NO_GPUS = new HealthResult(0, List.of(), List.of());
  }

  private final NativeLibrary library;
  private final List<String> faults = new ArrayList<>();
  private final List<String> warnings = new ArrayList<>();
  private final List<String> inconclusiveChecks = new ArrayList<>();
  private final Set<Integer> minorNumbers = new HashSet<>();

  private NvmlHealthCheck(NativeLibrary library) {
    this.library = library;
  }

  /**
   * Checks all GPUs, and throws IOException if the result is inconclusive. A machine with neither
   * NVML nor /dev/nvidiactl has no GPUs.
   */
  public static HealthResult checkHealth() throws IOException {
    try {
      return new NvmlHealthCheck(NativeLibrary.getInstance("libnvidia-ml.so.1")).checkAllGpus();
    } catch (UnsatisfiedLinkError e) {
      if (new File("/dev/nvidiactl").exists()) {
        throw new IOException("NVML cannot be loaded", e);
      }
      return HealthResult.NO_GPUS;
    }
  }

  private int callNvml(String functionName, Object... arguments) {
    try {
      return library.getFunction(functionName).invokeInt(arguments);
    } catch (UnsatisfiedLinkError e) {
      return NOT_SUPPORTED; // an older driver lacks this function
    }
  }

  private HealthResult checkAllGpus() throws IOException {
    int[] gpuCount = new int[1];
    if (tryCallNvml("a GPU", "nvmlInit_v2")
        && tryCallNvml("a GPU", "nvmlDeviceGetCount_v2", gpuCount)) {
      for (int gpuIndex = 0; gpuIndex < gpuCount[0]; gpuIndex++) {
        checkGpu(gpuIndex);
      }
      checkGpuCount(gpuCount[0]);
    }
    if (faults.isEmpty() && !inconclusiveChecks.isEmpty()) {
      throw new IOException(inconclusiveChecks.get(0));
    }
    return new HealthResult(gpuCount[0], faults.stream().distinct().toList(), warnings);
  }

  private void checkGpu(int gpuIndex) {
    String gpuLabel = "GPU " + gpuIndex;
    String functionName = "nvmlDeviceGetHandleByIndex_v2";
    PointerByReference handle = new PointerByReference();
    int result = callNvml(functionName, gpuIndex, handle);
    if (result == UNKNOWN_ERROR) {
      // UNKNOWN_ERROR indicates a faulty GPU only when this function returns it.
      faults.add(gpuLabel + " is unresponsive (NVML error " + result + ")");
    } else if (checkResult(gpuLabel, functionName, result)) {
      Pointer device = handle.getValue();
      int[] minorNumber = new int[1];
      if (callNvml("nvmlDeviceGetMinorNumber", device, minorNumber) == 0) {
        minorNumbers.add(minorNumber[0]);
      }
      OptionalInt recoveryAction = readRecoveryAction(gpuLabel, device);
      if (recoveryAction.orElse(NO_ACTION) != NO_ACTION) {
        int actionCode = recoveryAction.getAsInt();
        faults.add(
            gpuLabel
                + " "
                + RECOVERY_ACTIONS.getOrDefault(
                    actionCode, "needs NVML's recovery action " + actionCode));
      }
      checkRemappedRows(gpuLabel, device);
      if (recoveryAction.isEmpty()) {
        checkEccErrors(gpuLabel, device);
      }
    }
  }

  /**
   * Returns the recovery action that the driver recommends for {@code device}; empty on older
   * drivers, which lack this field.
   */
  private OptionalInt readRecoveryAction(String gpuLabel, Pointer device) {
    try (Memory field = new Memory(FIELD_BYTES)) {
      field.clear();
      field.setInt(0, RECOVERY_ACTION_FIELD);
      int result = callNvml("nvmlDeviceGetFieldValues", device, 1, field);
      result = result == 0 ? field.getInt(FIELD_RESULT_OFFSET) : result;
      if (FAULTS_BY_RESULT.containsKey(result)) {
        faults.add(gpuLabel + " " + FAULTS_BY_RESULT.get(result));
      }
      return result == 0 ? OptionalInt.of(field.getInt(FIELD_VALUE_OFFSET)) : OptionalInt.empty();
    }
  }

  /**
   * A GPU accepts new work while a row remapping is pending. A GPU whose remapping has failed must
   * be replaced.
   */
  private void checkRemappedRows(String gpuLabel, Pointer device) {
    int[] pendingFlag = new int[1];
    int[] failureFlag = new int[1];
    if (!tryCallNvml(
        gpuLabel,
        "nvmlDeviceGetRemappedRows",
        device,
        new int[1],
        new int[1],
        pendingFlag,
        failureFlag)) {
      return;
    }
    if (failureFlag[0] > 0) {
      faults.add(gpuLabel + " has failed to remap a memory row");
    } else if (pendingFlag[0] > 0) {
      warnings.add(gpuLabel + " will remap a memory row at its next reset");
    }
  }

  /**
   * Reports uncorrectable ECC errors as faults: without the driver's recovery action, there is no
   * evidence that an error was contained.
   */
  private void checkEccErrors(String gpuLabel, Pointer device) {
    long[] errorCount = new long[1];
    int[] pendingFlag = new int[1];
    if (tryCallNvml(
            gpuLabel,
            "nvmlDeviceGetTotalEccErrors",
            device,
            MEMORY_ERROR_TYPE_UNCORRECTED,
            VOLATILE_ECC,
            errorCount)
        && errorCount[0] > 0) {
      faults.add(gpuLabel + " has had uncorrectable ECC errors");
    }
    if (tryCallNvml(gpuLabel, "nvmlDeviceGetRetiredPagesPendingStatus", device, pendingFlag)
        && pendingFlag[0] > 0) {
      faults.add(gpuLabel + " needs a reset to retire a memory page");
    }
  }

  /**
   * Compares {@code nvmlGpuCount} with the kernel driver's count, because NVML omits a GPU that the
   * driver cannot initialize and returns no error.
   */
  private void checkGpuCount(int nvmlGpuCount) throws IOException {
    List<DriverGpu> driverGpus = DriverGpu.listAccessibleGpus();
    if (nvmlGpuCount < driverGpus.size()) {
      List<String> missingBusIds =
          driverGpus.stream()
              .filter(driverGpu -> !minorNumbers.contains(driverGpu.minorNumber()))
              .map(DriverGpu::busId)
              .toList();
      faults.add(
          "NVML detects %d of the driver's %d GPUs".formatted(nvmlGpuCount, driverGpus.size())
              + (missingBusIds.size() == driverGpus.size() - nvmlGpuCount
                  ? ": " + String.join(", ", missingBusIds) + " missing"
                  : ""));
    }
  }

  private boolean tryCallNvml(String gpuLabel, String functionName, Object... arguments) {
    return checkResult(gpuLabel, functionName, callNvml(functionName, arguments));
  }

  private boolean checkResult(String gpuLabel, String functionName, int result) {
    if (FAULTS_BY_RESULT.containsKey(result)) {
      faults.add(gpuLabel + " " + FAULTS_BY_RESULT.get(result));
    } else if (result != 0 && result != NOT_SUPPORTED) {
      inconclusiveChecks.add(functionName + " returned " + result);
    }
    return result == 0;
  }
}
