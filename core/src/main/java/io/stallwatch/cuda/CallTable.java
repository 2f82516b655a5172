package io.stallwatch.cuda;

import io.stallwatch.record.Layout.Effect;
import io.stallwatch.record.Layout.Group;
import java.util.ArrayList;
import java.util.List;

/**
 * The table of monitored calls for both probes. CudaHeaderConsistencyTest verifies it against
 * NVIDIA's cuda.h.
 */
public final class CallTable {
  /** The index of WidthInBytes in CUDA_MEMCPY2D, in 64-bit words. */
  private static final int WIDTH_INDEX_2D = 14;

  /** The index of WidthInBytes in CUDA_MEMCPY3D and CUDA_MEMCPY3D_PEER, in 64-bit words. */
  private static final int WIDTH_INDEX_3D = 22;

  private static final List<CallDefinition> DEFINITIONS = new CallTable().buildTable();

  private final List<CallDefinitionBuilder> builders = new ArrayList<>();
  private Group group = Group.LAUNCH;
  private Effect effect = Effect.NONE;

  private CallTable() {}

  /** Returns all definitions, ordered by {@link CallDefinition#id}. */
  public static List<CallDefinition> getDefinitions() {
    return DEFINITIONS;
  }

  private List<CallDefinition> buildTable() {
    addLaunchCalls();
    addSyncCalls();
    addCopyCalls();
    addMemoryCalls();
    addSetupCalls();
    CallDefinition[] calls = new CallDefinition[builders.size()];
    for (int id = 0; id < calls.length; id++) {
      calls[id] = builders.get(id).buildDefinition(id);
    }
    return List.of(calls);
  }

  private void addLaunchCalls() {
    beginSection(Group.LAUNCH, Effect.KERNEL);
    addDriverCall("cuLaunchKernel").setStreamArgument(8).setManyArguments();
    addDriverCall("cuLaunchCooperativeKernel").setStreamArgument(8).setManyArguments();

    beginSection(Group.LAUNCH, Effect.KERNEL_EX);
    addDriverCall("cuLaunchKernelEx");

    beginSection(Group.LAUNCH, Effect.KERNEL_LEGACY);
    addDriverCall("cuLaunch");
    addDriverCall("cuLaunchGrid");
    addDriverCall("cuLaunchGridAsync").setStreamArgument(3);

    beginSection(Group.LAUNCH, Effect.GRAPH);
    addDriverCall("cuGraphLaunch").setStreamArgument(1);

    beginSection(Group.LAUNCH, Effect.HOST_FUNCTION);
    addDriverCall("cuLaunchHostFunc").setMaxVersion(2).setStreamArgument(0);
    addJCudaCalls("cudaLaunchHostFunc");

    beginSection(Group.LAUNCH, Effect.STREAM_CALLBACK);
    addDriverCall("cuStreamAddCallback").setStreamArgument(0);
    addJCudaCalls("cudaStreamAddCallback");

    beginSection(Group.LAUNCH, Effect.NONE);
    addDriverCall("cuLaunchCooperativeKernelMultiDevice");
    addDriverCall("cuGraphUpload");
  }

  private void addSyncCalls() {
    beginSection(Group.SYNC, Effect.WAIT_CONTEXT);
    addDriverCall("cuCtxSynchronize").setMaxVersion(2);
    addJCudaCalls("cudaDeviceSynchronize cudaThreadSynchronize");

    beginSection(Group.SYNC, Effect.WAIT_STREAM);
    addDriverCall("cuStreamSynchronize").setStreamArgument(0);
    addJCudaCalls("cudaStreamSynchronize");

    beginSection(Group.SYNC, Effect.WAIT_EVENT);
    addDriverCall("cuEventSynchronize");
    addJCudaCalls("cudaEventSynchronize");

    beginSection(Group.SYNC, Effect.POLL_STREAM);
    addDriverCall("cuStreamQuery").setStreamArgument(0);
    addJCudaCalls("cudaStreamQuery");

    beginSection(Group.SYNC, Effect.POLL_EVENT);
    addDriverCall("cuEventQuery");
    addJCudaCalls("cudaEventQuery");

    beginSection(Group.SYNC, Effect.RECORD_EVENT);
    addDriverCall("cuEventRecord").setStreamArgument(1);
    addDriverCall("cuEventRecordWithFlags").setStreamArgument(1);
    addJCudaCalls("cudaEventRecord cudaEventRecordWithFlags");

    beginSection(Group.SYNC, Effect.AFTER_EVENT);
    addDriverCall("cuStreamWaitEvent").setStreamArgument(0);
    addJCudaCalls("cudaStreamWaitEvent");

    beginSection(Group.SYNC, Effect.AFTER_VALUE);
    addDriverCall("cuStreamWaitValue32").setMaxVersion(2).setStreamArgument(0).setNeverEmpty();
    addDriverCall("cuStreamWaitValue64").setMaxVersion(2).setStreamArgument(0).setNeverEmpty();
    addDriverCall("cuWaitExternalSemaphoresAsync").setStreamArgument(3);

    beginSection(Group.SYNC, Effect.ENQUEUE);
    addDriverCall("cuStreamBatchMemOp").setMaxVersion(2).setStreamArgument(0);
    addDriverCall("cuStreamWriteValue32").setMaxVersion(2).setStreamArgument(0).setNeverEmpty();
    addDriverCall("cuStreamWriteValue64").setMaxVersion(2).setStreamArgument(0).setNeverEmpty();
    addDriverCall("cuSignalExternalSemaphoresAsync").setStreamArgument(3);

    beginSection(Group.SYNC, Effect.CREATE_STREAM);
    addDriverCall("cuStreamCreate");
    addDriverCall("cuStreamCreateWithPriority");

    beginSection(Group.SYNC, Effect.DESTROY_STREAM);
    addDriverCall("cuStreamDestroy").setMaxVersion(2).setStreamArgument(0);
    addJCudaCalls("cudaStreamDestroy");

    beginSection(Group.SYNC, Effect.DESTROY_EVENT);
    addDriverCall("cuEventDestroy").setMaxVersion(2);
    addJCudaCalls("cudaEventDestroy");

    beginSection(Group.SYNC, Effect.INVALIDATE_EVENT);
    addDriverCall("cuCtxRecordEvent");
    addDriverCall("cuGreenCtxRecordEvent");

    beginSection(Group.SYNC, Effect.BEGIN_CAPTURE);
    addDriverCall("cuStreamBeginCapture").setMaxVersion(2).setStreamArgument(0);
    addDriverCall("cuStreamBeginCaptureToGraph").setStreamArgument(0);
    addDriverCall("cuStreamBeginCaptureToCig").setStreamArgument(0);

    beginSection(Group.SYNC, Effect.END_CAPTURE);
    addDriverCall("cuStreamEndCapture").setStreamArgument(0);
    addDriverCall("cuStreamEndCaptureToCig").setStreamArgument(0);

    beginSection(Group.SYNC, Effect.NONE);
    addDriverCall("cuEventCreate");
    addDriverCall("cuEventElapsedTime").setMaxVersion(2);
    addDriverCall("cuCtxWaitEvent");
    addDriverCall("cuGreenCtxWaitEvent");
    addDriverCall("cuGreenCtxStreamCreate");
    addJCudaCalls("cudaEventElapsedTime");
  }

  private void addCopyCalls() {
    beginSection(Group.COPY, Effect.COPY_OUT);
    addDriverCall("cuMemcpyDtoH").setMaxVersion(2);

    beginSection(Group.COPY, Effect.COPY_IN);
    addDriverCall("cuMemcpyHtoD").setMaxVersion(2);

    beginSection(Group.COPY, Effect.ENQUEUE);
    addDriverCall("cuMemcpy").setSizeArguments(2, 1);
    addDriverCall("cuMemcpyPeer").setSizeArguments(4, 1);
    addDriverCall("cuMemcpyDtoD").setMaxVersion(2).setSizeArguments(2, 1);
    addDriverCall("cuMemcpyDtoA").setMaxVersion(2).setSizeArguments(3, 1);
    addDriverCall("cuMemcpyAtoD").setMaxVersion(2).setSizeArguments(3, 1);
    addDriverCall("cuMemcpyHtoA").setMaxVersion(2).setSizeArguments(3, 1);
    addDriverCall("cuMemcpyAtoH").setMaxVersion(2).setSizeArguments(3, 1);
    addDriverCall("cuMemcpyAtoA").setMaxVersion(2).setSizeArguments(4, 1);
    addDriverCall("cuMemcpy2D").setMaxVersion(2).setDescriptorSizes(WIDTH_INDEX_2D, 2);
    addDriverCall("cuMemcpy2DUnaligned").setMaxVersion(2).setDescriptorSizes(WIDTH_INDEX_2D, 2);
    addDriverCall("cuMemcpy3D").setMaxVersion(2).setDescriptorSizes(WIDTH_INDEX_3D, 3);
    addDriverCall("cuMemcpy3DPeer").setDescriptorSizes(WIDTH_INDEX_3D, 3);
    addDriverCall("cuMemcpyAsync").setStreamArgument(3).setSizeArguments(2, 1);
    addDriverCall("cuMemcpyWithAttributesAsync").setStreamArgument(4).setSizeArguments(2, 1);
    addDriverCall("cuMemcpy3DWithAttributesAsync").setStreamArgument(2);
    addDriverCall("cuMemcpyPeerAsync").setStreamArgument(5).setSizeArguments(4, 1);
    addDriverCall("cuMemcpyHtoDAsync").setMaxVersion(2).setStreamArgument(3).setSizeArguments(2, 1);
    addDriverCall("cuMemcpyDtoHAsync").setMaxVersion(2).setStreamArgument(3).setSizeArguments(2, 1);
    addDriverCall("cuMemcpyDtoDAsync").setMaxVersion(2).setStreamArgument(3).setSizeArguments(2, 1);
    addDriverCall("cuMemcpyHtoAAsync").setMaxVersion(2).setStreamArgument(4).setSizeArguments(3, 1);
    addDriverCall("cuMemcpyAtoHAsync").setMaxVersion(2).setStreamArgument(4).setSizeArguments(3, 1);
    addDriverCall("cuMemcpy2DAsync")
        .setMaxVersion(2)
        .setStreamArgument(1)
        .setDescriptorSizes(WIDTH_INDEX_2D, 2);
    addDriverCall("cuMemcpy3DAsync")
        .setMaxVersion(2)
        .setStreamArgument(1)
        .setDescriptorSizes(WIDTH_INDEX_3D, 3);
    addDriverCall("cuMemcpy3DPeerAsync").setStreamArgument(1).setDescriptorSizes(WIDTH_INDEX_3D, 3);
    addDriverCall("cuMemcpyBatchAsync")
        .setMaxVersion(2)
        .setStreamArgument(8)
        .setV2StreamArgument(7)
        .setManyArguments();
    addDriverCall("cuMemcpy3DBatchAsync")
        .setMaxVersion(2)
        .setStreamArgument(4)
        .setV2StreamArgument(3);
    addDriverCall("cuMemsetD8").setMaxVersion(2).setSizeArguments(2, 1);
    addDriverCall("cuMemsetD16").setMaxVersion(2).setSizeArguments(2, 1);
    addDriverCall("cuMemsetD32").setMaxVersion(2).setSizeArguments(2, 1);
    addDriverCall("cuMemsetD2D8").setMaxVersion(2).setSizeArguments(3, 2);
    addDriverCall("cuMemsetD2D16").setMaxVersion(2).setSizeArguments(3, 2);
    addDriverCall("cuMemsetD2D32").setMaxVersion(2).setSizeArguments(3, 2);
    addDriverCall("cuMemsetD8Async").setStreamArgument(3).setSizeArguments(2, 1);
    addDriverCall("cuMemsetD16Async").setStreamArgument(3).setSizeArguments(2, 1);
    addDriverCall("cuMemsetD32Async").setStreamArgument(3).setSizeArguments(2, 1);
    addDriverCall("cuMemsetD2D8Async").setStreamArgument(5).setSizeArguments(3, 2);
    addDriverCall("cuMemsetD2D16Async").setStreamArgument(5).setSizeArguments(3, 2);
    addDriverCall("cuMemsetD2D32Async").setStreamArgument(5).setSizeArguments(3, 2);
    addDriverCall("cuMemPrefetchAsync")
        .setMaxVersion(2)
        .setStreamArgument(3)
        .setV2StreamArgument(4);
    addDriverCall("cuMemPrefetchBatchAsync").setStreamArgument(7);
    addDriverCall("cuMemBatchDecompressAsync").setStreamArgument(4);
    addDriverCall("cuMemDiscardBatchAsync").setStreamArgument(4);
    addDriverCall("cuMemDiscardAndPrefetchBatchAsync").setStreamArgument(7);
    addJCudaCalls(
        """
        cudaMemcpy cudaMemcpyAsync cudaMemcpyPeer cudaMemcpyPeerAsync cudaMemcpy2D \
        cudaMemcpy2DAsync cudaMemcpy3D cudaMemcpy3DAsync cudaMemcpy3DPeer cudaMemcpy3DPeerAsync \
        cudaMemcpyToArray cudaMemcpyToArrayAsync cudaMemcpyFromArray cudaMemcpyFromArrayAsync \
        cudaMemcpyArrayToArray cudaMemcpy2DToArray cudaMemcpy2DToArrayAsync \
        cudaMemcpy2DFromArray cudaMemcpy2DFromArrayAsync cudaMemcpy2DArrayToArray cudaMemset \
        cudaMemsetAsync cudaMemset2D cudaMemset2DAsync cudaMemset3D cudaMemset3DAsync \
        cudaMemPrefetchAsync\
        """);
  }

  private void addMemoryCalls() {
    beginSection(Group.MEMORY, Effect.NONE);
    addDriverCall("cuMemAlloc").setMaxVersion(2);
    addDriverCall("cuMemAllocPitch").setMaxVersion(2);
    addDriverCall("cuMemAllocHost").setMaxVersion(2);
    addDriverCall("cuMemHostAlloc");
    addDriverCall("cuMemAllocManaged");
    addDriverCall("cuMemAllocAsync");
    addDriverCall("cuMemAllocFromPoolAsync");
    addDriverCall("cuMemFree").setMaxVersion(2);
    addDriverCall("cuMemFreeHost");
    addDriverCall("cuMemFreeAsync");
    addDriverCall("cuMemGetInfo").setMaxVersion(2);
    addDriverCall("cuMemHostRegister").setMaxVersion(2);
    addDriverCall("cuMemHostUnregister");
    addDriverCall("cuMemCreate");
    addDriverCall("cuMemRelease");
    addDriverCall("cuMemMap");
    addDriverCall("cuMemMapArrayAsync");
    addDriverCall("cuMemUnmap");
    addDriverCall("cuMemSetAccess");
    addDriverCall("cuMemPoolTrimTo");
    addDriverCall("cuMemPoolDestroy");
    addDriverCall("cuArrayCreate").setMaxVersion(2);
    addDriverCall("cuArray3DCreate").setMaxVersion(2);
    addDriverCall("cuArrayDestroy");
    addDriverCall("cuMipmappedArrayCreate");
    addDriverCall("cuMipmappedArrayDestroy");
    addDriverCall("cuIpcOpenMemHandle").setMaxVersion(2).setManyArguments();
    addDriverCall("cuIpcCloseMemHandle");
    addDriverCall("cuMulticastCreate");
    addDriverCall("cuMulticastAddDevice");
    addDriverCall("cuMulticastBindMem").setMaxVersion(2);
    addDriverCall("cuMulticastBindAddr").setMaxVersion(2);
    addDriverCall("cuMulticastUnbind");
    addDriverCall("cuImportExternalMemory");
    addDriverCall("cuImportExternalSemaphore");
    addDriverCall("cuDestroyExternalMemory");
    addDriverCall("cuDestroyExternalSemaphore");
    addDriverCall("cuMemImportFromShareableHandle");
    addDriverCall("cuStreamAttachMemAsync");
    addDriverCall("cuGraphicsMapResources");
    addDriverCall("cuGraphicsUnmapResources");
    addJCudaCalls(
        """
        cudaMalloc cudaMallocPitch cudaMalloc3D cudaMallocHost cudaHostAlloc cudaMallocManaged \
        cudaMallocArray cudaMalloc3DArray cudaMallocMipmappedArray cudaFree cudaFreeHost \
        cudaFreeArray cudaFreeMipmappedArray cudaHostRegister cudaHostUnregister cudaMemGetInfo \
        cudaIpcOpenMemHandle cudaIpcCloseMemHandle\
        """);
  }

  private void addSetupCalls() {
    beginSection(Group.SETUP, Effect.INIT);
    addDriverCall("cuInit");

    beginSection(Group.SETUP, Effect.CREATE_CONTEXT);
    addDriverCall("cuCtxCreate").setMaxVersion(4);

    beginSection(Group.SETUP, Effect.RETAIN_PRIMARY);
    addDriverCall("cuDevicePrimaryCtxRetain");

    beginSection(Group.SETUP, Effect.CREATE_GREEN);
    addDriverCall("cuGreenCtxCreate");

    beginSection(Group.SETUP, Effect.NONE);
    addDriverCall("cuCtxSetLimit");
    addDriverCall("cuCtxEnablePeerAccess");
    addDriverCall("cuLinkCreate").setMaxVersion(2);
    addDriverCall("cuLinkAddData").setMaxVersion(2).setNameArgument(4);
    addDriverCall("cuLinkAddFile").setMaxVersion(2).setNameArgument(2);
    addDriverCall("cuLinkComplete");
    addDriverCall("cuLinkDestroy");
    addJCudaCalls(
        """
        cuModuleLoadDataJIT cudaSetDevice cudaInitDevice cudaGetDeviceCount cudaDeviceSetLimit \
        cudaDeviceEnablePeerAccess\
        """);

    beginSection(Group.SETUP, Effect.DESTROY_CONTEXT);
    addDriverCall("cuCtxDestroy").setMaxVersion(2);

    beginSection(Group.SETUP, Effect.RELEASE_PRIMARY);
    addDriverCall("cuDevicePrimaryCtxRelease").setMaxVersion(2);

    beginSection(Group.SETUP, Effect.RESET_DEVICE);
    addDriverCall("cuDevicePrimaryCtxReset").setMaxVersion(2);

    beginSection(Group.SETUP, Effect.DESTROY_ANY_CONTEXT);
    addDriverCall("cuCtxDetach");

    beginSection(Group.SETUP, Effect.DESTROY_GREEN);
    addDriverCall("cuGreenCtxDestroy");

    beginSection(Group.SETUP, Effect.LOAD);
    addDriverCall("cuModuleLoad").setNameArgument(1);
    addDriverCall("cuModuleLoadData");
    addDriverCall("cuModuleLoadDataEx");
    addDriverCall("cuModuleLoadFatBinary");
    addDriverCall("cuLibraryLoadData");
    addDriverCall("cuLibraryLoadFromFile").setNameArgument(1);
    addDriverCall("cuLibraryGetModule");
    addDriverCall("cuFuncLoad");
    addDriverCall("cuFuncSetAttribute");
    addDriverCall("cuKernelSetAttribute");
    addDriverCall("cuModuleGetGlobal").setMaxVersion(2).setNameArgument(3);
    addDriverCall("cuLibraryGetGlobal").setNameArgument(3);

    beginSection(Group.SETUP, Effect.UNLOAD);
    addDriverCall("cuModuleUnload");
    addDriverCall("cuLibraryUnload");
    addJCudaCalls("cudaDeviceReset cudaThreadExit");

    beginSection(Group.SETUP, Effect.NAME_KERNEL);
    addDriverCall("cuModuleGetFunction").setNameArgument(2);
    addDriverCall("cuLibraryGetKernel").setNameArgument(2);

    beginSection(Group.SETUP, Effect.ALIAS_KERNEL);
    addDriverCall("cuKernelGetFunction");

    beginSection(Group.SETUP, Effect.NAME_GRAPH);
    addDriverCall("cuGraphInstantiate").setMaxVersion(2);
    addDriverCall("cuGraphInstantiateWithFlags");
    addDriverCall("cuGraphInstantiateWithParams");

    beginSection(Group.SETUP, Effect.UPDATE_GRAPH);
    addDriverCall("cuGraphExecUpdate").setMaxVersion(2);

    beginSection(Group.SETUP, Effect.DESTROY_GRAPH);
    addDriverCall("cuGraphExecDestroy");

    beginSection(Group.SETUP, Effect.SWITCH_CONTEXT);
    addDriverCall("cuCtxSetCurrent");
    addDriverCall("cuCtxPushCurrent").setMaxVersion(2);
    addDriverCall("cuCtxPopCurrent").setMaxVersion(2);

    beginSection(Group.SETUP, Effect.SYMBOL_LOOKUP);
    addDriverCall("cuGetProcAddress").setMaxVersion(2);
  }

  /** Sets the timeout {@code group} and the {@code effect} of the calls that are added next. */
  private void beginSection(Group group, Effect effect) {
    this.group = group;
    this.effect = effect;
  }

  /** Adds a function that the driver exports. */
  private CallDefinitionBuilder addDriverCall(String name) {
    CallDefinitionBuilder builder = new CallDefinitionBuilder(name, group, effect);
    builders.add(builder);
    return builder;
  }

  /**
   * Adds the space-separated {@code names} of JCuda methods that the driver does not export, such
   * as the runtime API's.
   */
  private void addJCudaCalls(String names) {
    for (String name : names.split(" ", -1)) {
      addDriverCall(name).setMaxVersion(0);
    }
  }
}
