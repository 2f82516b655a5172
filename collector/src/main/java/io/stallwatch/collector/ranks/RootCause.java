package io.stallwatch.collector.ranks;

import java.util.BitSet;
import java.util.List;

/**
 * The ranks that caused a job to hang or fail.
 *
 * @param culprits the responsible ranks; if {@code certainty} is UNKNOWN, only the ranks to
 *     investigate first
 * @param missingCulprits like {@code culprits}, for the ranks that have no file
 * @param blockedRanks the ranks that wait for the culprits
 */
record RootCause(
    Kind kind,
    Certainty certainty,
    List<RankSnapshot> culprits,
    BitSet missingCulprits,
    List<RankSnapshot> blockedRanks) {
  enum Kind {
    NEVER_ARRIVED("never-arrived"),
    COLLECTIVE_MISMATCH("other-collective"),
    APPLICATION_KERNEL("own-kernel"),
    FAULTED("faulted"),
    DEAD("dead"),
    ALL_IDENTICAL("all-alike"),
    /** No rank is unhealthy. */
    NONE("none"),
    UNKNOWN("unknown");

    private final String externalName;

    Kind(String externalName) {
      this.externalName = externalName;
    }

    String getExternalName() {
      return externalName;
    }
  }

  enum Certainty {
    /** The state of every rank is known, and no other rank can be the cause. */
    CERTAIN("certain"),
    /** The evidence supports one cause, but is incomplete. */
    LIKELY("likely"),
    UNKNOWN("unknown");

    private final String externalName;

    Certainty(String externalName) {
      this.externalName = externalName;
    }

    String getExternalName() {
      return externalName;
    }
  }
}
