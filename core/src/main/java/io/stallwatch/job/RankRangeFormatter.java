package io.stallwatch.job;

import io.stallwatch.text.Text;
import java.util.BitSet;
import java.util.StringJoiner;

/** Formats a set of ranks as a list of ranges. */
public final class RankRangeFormatter {
  private RankRangeFormatter() {}

  /**
   * Returns text such as "rank 2" or "ranks 0-1,3", with the list truncated to {@code maxLength}.
   */
  public static String formatRanks(BitSet ranks, int maxLength) {
    StringJoiner ranges = new StringJoiner(",");
    for (int startRank = ranks.nextSetBit(0); startRank >= 0; ) {
      int endRank = ranks.nextClearBit(startRank);
      ranges.add(endRank == startRank + 1 ? "" + startRank : startRank + "-" + (endRank - 1));
      startRank = ranks.nextSetBit(endRank);
    }
    return (ranks.cardinality() > 1 ? "ranks " : "rank ")
        + Text.truncateText(ranges.toString(), maxLength);
  }
}
