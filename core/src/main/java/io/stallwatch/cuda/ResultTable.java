package io.stallwatch.cuda;

import io.stallwatch.record.Layout.Severity;
import io.stallwatch.record.ProcessSummary.Result;
import java.util.ArrayList;
import java.util.List;

/**
 * The table of CUDA's result codes. CudaHeaderConsistencyTest verifies it against NVIDIA's cuda.h.
 * A code that is not in the table is never fatal.
 */
public final class ResultTable {
  /**
   * Results that healthy programs receive and handle. The probe treats 999 as a node fault once the
   * driver returns no other result.
   */
  private static final String HARMLESS_CODES =
      """
      2:OUT_OF_MEMORY 4:DEINITIALIZED 5:PROFILER_DISABLED 6:PROFILER_NOT_INITIALIZED \
      7:PROFILER_ALREADY_STARTED 8:PROFILER_ALREADY_STOPPED 202:CONTEXT_ALREADY_CURRENT 402:LOSSY_QUERY \
      500:NOT_FOUND 600:NOT_READY 704:PEER_ACCESS_ALREADY_ENABLED 705:PEER_ACCESS_NOT_ENABLED \
      708:PRIMARY_CONTEXT_ACTIVE 712:HOST_MEMORY_ALREADY_REGISTERED 713:HOST_MEMORY_NOT_REGISTERED \
      909:TIMEOUT 910:GRAPH_EXEC_UPDATE_FAILURE 999:UNKNOWN\
      """;

  /** Errors after which the call has had no effect and CUDA is still usable. */
  private static final String REJECTED_CODES =
      """
      1:INVALID_VALUE 3:NOT_INITIALIZED 34:STUB_LIBRARY 36:CALL_REQUIRES_NEWER_DRIVER 46:DEVICE_UNAVAILABLE \
      100:NO_DEVICE 101:INVALID_DEVICE 102:DEVICE_NOT_LICENSED 200:INVALID_IMAGE 201:INVALID_CONTEXT \
      205:MAP_FAILED 206:UNMAP_FAILED 207:ARRAY_IS_MAPPED 208:ALREADY_MAPPED 209:NO_BINARY_FOR_GPU \
      210:ALREADY_ACQUIRED 211:NOT_MAPPED 212:NOT_MAPPED_AS_ARRAY 213:NOT_MAPPED_AS_POINTER \
      215:UNSUPPORTED_LIMIT 216:CONTEXT_ALREADY_IN_USE 217:PEER_ACCESS_UNSUPPORTED 218:INVALID_PTX \
      219:INVALID_GRAPHICS_CONTEXT 221:JIT_COMPILER_NOT_FOUND 222:UNSUPPORTED_PTX_VERSION \
      223:JIT_COMPILATION_DISABLED 224:UNSUPPORTED_EXEC_AFFINITY 225:UNSUPPORTED_DEVSIDE_SYNC \
      300:INVALID_SOURCE 301:FILE_NOT_FOUND 302:SHARED_OBJECT_SYMBOL_NOT_FOUND 303:SHARED_OBJECT_INIT_FAILED \
      304:OPERATING_SYSTEM 400:INVALID_HANDLE 401:ILLEGAL_STATE 701:LAUNCH_OUT_OF_RESOURCES \
      703:LAUNCH_INCOMPATIBLE_TEXTURING 709:CONTEXT_IS_DESTROYED 711:TOO_MANY_PEERS \
      720:COOPERATIVE_LAUNCH_TOO_LARGE 800:NOT_PERMITTED 801:NOT_SUPPORTED 802:SYSTEM_NOT_READY \
      803:SYSTEM_DRIVER_MISMATCH 804:COMPAT_NOT_SUPPORTED_ON_DEVICE 805:MPS_CONNECTION_FAILED \
      806:MPS_RPC_FAILURE 807:MPS_SERVER_NOT_READY 808:MPS_MAX_CLIENTS_REACHED \
      809:MPS_MAX_CONNECTIONS_REACHED 811:CDP_NOT_SUPPORTED 812:CDP_VERSION_MISMATCH \
      900:STREAM_CAPTURE_UNSUPPORTED 901:STREAM_CAPTURE_INVALIDATED 902:STREAM_CAPTURE_MERGE \
      903:STREAM_CAPTURE_UNMATCHED 904:STREAM_CAPTURE_UNJOINED 905:STREAM_CAPTURE_ISOLATION \
      906:STREAM_CAPTURE_IMPLICIT 907:CAPTURED_EVENT 908:STREAM_CAPTURE_WRONG_THREAD \
      912:INVALID_CLUSTER_SIZE 913:FUNCTION_NOT_LOADED 914:INVALID_RESOURCE_TYPE \
      915:INVALID_RESOURCE_CONFIGURATION 916:KEY_ROTATION 917:STREAM_DETACHED\
      """;

  /** Errors that the program causes, and that leave CUDA unusable until the process exits. */
  private static final String PROGRAM_FAULT_CODES =
      """
      700:ILLEGAL_ADDRESS 702:LAUNCH_TIMEOUT 710:ASSERT 714:HARDWARE_STACK_ERROR 715:ILLEGAL_INSTRUCTION \
      716:MISALIGNED_ADDRESS 717:INVALID_ADDRESS_SPACE 718:INVALID_PC 719:LAUNCH_FAILED 721:TENSOR_MEMORY_LEAK\
      """;

  /**
   * Fatal errors after which a retry on another node may succeed. Only 214 and 220 confirm a
   * hardware fault: a kernel's invalid access to a peer GPU can also cause 226, and 810 means only
   * that the MPS server terminated this client.
   */
  private static final String HARDWARE_FAULT_CODES =
      "214:ECC_UNCORRECTABLE 220:NVLINK_UNCORRECTABLE 226:CONTAINED 810:MPS_CLIENT_TERMINATED 911:EXTERNAL_DEVICE";

  private ResultTable() {}

  public static List<Result> listResults() {
    List<Result> results = new ArrayList<>();
    addResults(results, HARMLESS_CODES, Severity.HARMLESS);
    addResults(results, REJECTED_CODES, Severity.REJECTED);
    addResults(results, PROGRAM_FAULT_CODES, Severity.PROGRAM);
    addResults(results, HARDWARE_FAULT_CODES, Severity.HARDWARE);
    return results;
  }

  private static void addResults(List<Result> results, String entries, Severity severity) {
    for (String entry : entries.split(" ", -1)) {
      int colonIndex = entry.indexOf(':');
      results.add(
          new Result(
              Integer.parseInt(entry, 0, colonIndex, 10),
              "CUDA_ERROR_" + entry.substring(colonIndex + 1),
              severity));
    }
  }
}
