package io.stallwatch.analysis.frames;

import static io.stallwatch.analysis.frames.FramePattern.matchJava;

/** Netty's executors and event loops. */
final class NettyRules extends LibraryRules {

  NettyRules() {
    super(
        declareWaitAtAnyDepth(
            WaitKind.POOL,
            matchJava("*.SingleThreadEventExecutor *.GlobalEventExecutor", "takeTask")),
        declareWaitAtAnyDepth(WaitKind.POOL, matchJava("*.NioEventLoop *.NioIoHandler", "select")),
        declareWaitAtAnyDepth(
            WaitKind.POOL, matchJava("*.EpollEventLoop *.EpollIoHandler", "epollWait*")));
  }
}
