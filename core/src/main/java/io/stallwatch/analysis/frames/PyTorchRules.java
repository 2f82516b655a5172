package io.stallwatch.analysis.frames;

import static io.stallwatch.analysis.frames.FramePattern.matchLibrary;
import static io.stallwatch.analysis.frames.FramePattern.matchPython;

import io.stallwatch.evidence.Frame;
import org.jspecify.annotations.Nullable;

/** PyTorch, with its data loader and its Gloo backend. */
final class PyTorchRules extends LibraryRules {
  /** The collective calls, which block the caller on backends other than NCCL. */
  private static final FramePattern COLLECTIVE =
      matchPython(
          "distributed_c10d.py",
          "barrier monitored_barrier all_* broadcast* reduce* gather* scatter* send* recv*"
              + " init_process_group new_group");

  PyTorchRules() {
    super(
        declareWait(WaitKind.INPUT, matchPython("dataloader.py", "_try_get_data")),
        declareWait(WaitKind.POOL, matchPython("worker.py", "_worker_loop")),
        declareTrait(
            FrameTrait.INFRASTRUCTURE,
            matchLibrary("libtorch libtorch_* libc10 libc10_* libc10d_* libgloo libgloo_*")));
  }

  @Override
  @Nullable PeerCall findPeerCall(Frame frame) {
    return COLLECTIVE.matchesFrame(frame)
        ? new PeerCall("torch.distributed." + frame.function(), true)
        : null;
  }

  @Override
  boolean ownsThread(String threadName) {
    return threadName.startsWith("pt_") || threadName.startsWith("gloo");
  }
}
