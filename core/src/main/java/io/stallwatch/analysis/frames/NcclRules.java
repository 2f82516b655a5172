package io.stallwatch.analysis.frames;

import static io.stallwatch.analysis.frames.FramePattern.getBaseName;
import static io.stallwatch.analysis.frames.FramePattern.matchLibrary;

import io.stallwatch.evidence.Frame;
import io.stallwatch.evidence.Frame.Language;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** NVIDIA's collective communication library. */
public final class NcclRules extends LibraryRules {
  /**
   * Matches a kernel's operation, whose prefix is ncclKernel_ before NCCL 2.19 and ncclDevKernel_
   * since.
   */
  private static final Pattern KERNEL_SYMBOL =
      Pattern.compile("nccl(?:Dev|Sym|Symk|SymkDev|SymDev)?Kernel_([A-Z][A-Za-z]*)");

  /** The calls that connect to peers or disconnect from them. */
  private static final Pattern BLOCKING_CALL =
      Pattern.compile("p?(nccl(?:CommInit\\w*|CommSplit|CommDestroy|CommFinalize|GroupEnd))");

  NcclRules() {
    super(declareTrait(FrameTrait.INFRASTRUCTURE, matchLibrary("libnccl libnccl-*")));
  }

  /** Returns the operation, such as "AllReduce", of a kernel symbol; null for other kernels. */
  public static @Nullable String findOperation(String kernelSymbol) {
    Matcher kernel = KERNEL_SYMBOL.matcher(kernelSymbol);
    return kernel.find() ? kernel.group(1) : null;
  }

  @Override
  @Nullable PeerCall findPeerCall(Frame frame) {
    Matcher call = BLOCKING_CALL.matcher(getBaseName(frame));
    return frame.language() == Language.NATIVE && call.matches()
        ? new PeerCall(call.group(1), true)
        : null;
  }

  @Override
  boolean ownsThread(String threadName) {
    return threadName.startsWith("NCCL");
  }
}
