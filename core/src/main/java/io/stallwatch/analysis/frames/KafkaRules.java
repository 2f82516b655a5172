package io.stallwatch.analysis.frames;

import static io.stallwatch.analysis.frames.FramePattern.matchJava;

/** Apache Kafka's Java client. */
final class KafkaRules extends LibraryRules {

  KafkaRules() {
    super(declareWaitAtAnyDepth(WaitKind.REQUEST, matchJava("*.KafkaConsumer", "poll")));
  }
}
