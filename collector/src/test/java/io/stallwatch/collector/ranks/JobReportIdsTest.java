package io.stallwatch.collector.ranks;

import static org.assertj.core.api.Assertions.assertThat;

import io.stallwatch.collector.ranks.RankActivity.ActivityKind;
import io.stallwatch.collector.ranks.RootCause.Certainty;
import io.stallwatch.collector.ranks.RootCause.Kind;
import org.junit.jupiter.api.Test;

/** Checks that the ids in a job report are those of release 0.2.0. */
class JobReportIdsTest {
  @Test
  void preservesRootCauseKindIds() {
    assertThat(Kind.NEVER_ARRIVED.getExternalName()).isEqualTo("never-arrived");
    assertThat(Kind.COLLECTIVE_MISMATCH.getExternalName()).isEqualTo("other-collective");
    assertThat(Kind.APPLICATION_KERNEL.getExternalName()).isEqualTo("own-kernel");
    assertThat(Kind.FAULTED.getExternalName()).isEqualTo("faulted");
    assertThat(Kind.DEAD.getExternalName()).isEqualTo("dead");
    assertThat(Kind.ALL_IDENTICAL.getExternalName()).isEqualTo("all-alike");
    assertThat(Kind.NONE.getExternalName()).isEqualTo("none");
    assertThat(Kind.UNKNOWN.getExternalName()).isEqualTo("unknown");
  }

  @Test
  void preservesCertaintyIds() {
    assertThat(Certainty.CERTAIN.getExternalName()).isEqualTo("certain");
    assertThat(Certainty.LIKELY.getExternalName()).isEqualTo("likely");
    assertThat(Certainty.UNKNOWN.getExternalName()).isEqualTo("unknown");
  }

  @Test
  void preservesActivityIds() {
    assertThat(ActivityKind.COLLECTIVE.getExternalName()).isEqualTo("collective");
    assertThat(ActivityKind.QUEUED.getExternalName()).isEqualTo("queued");
    assertThat(ActivityKind.PEER_CALL.getExternalName()).isEqualTo("peer-call");
    assertThat(ActivityKind.APPLICATION_KERNEL.getExternalName()).isEqualTo("own-kernel");
    assertThat(ActivityKind.HOST.getExternalName()).isEqualTo("host");
    assertThat(ActivityKind.FAULTED.getExternalName()).isEqualTo("faulted");
    assertThat(ActivityKind.ABORTED.getExternalName()).isEqualTo("gave-up");
    assertThat(ActivityKind.EXITED_NORMALLY.getExternalName()).isEqualTo("ended-well");
  }
}
