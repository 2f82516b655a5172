package io.stallwatch.collector.ranks;

import io.stallwatch.job.RankRangeFormatter;
import io.stallwatch.text.Text;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;

/**
 * A subset of a job's ranks: the unique rank numbers, and descriptions of the processes without a
 * unique rank number.
 */
record RankSet(BitSet rankNumbers, List<String> unnumberedProcesses) {
  private static final int MAX_TEXT_LENGTH = 300;

  int getSize() {
    return rankNumbers.cardinality() + unnumberedProcesses.size();
  }

  List<Integer> listRankNumbers() {
    return rankNumbers.stream().boxed().toList();
  }

  /**
   * Formats this set, followed by {@code singularVerb} if its size is 1 and by {@code pluralVerb}
   * otherwise.
   */
  String formatWithVerb(String singularVerb, String pluralVerb) {
    return this + " " + (getSize() == 1 ? singularVerb : pluralVerb);
  }

  @Override
  public String toString() {
    List<String> parts = new ArrayList<>(unnumberedProcesses);
    if (!rankNumbers.isEmpty()) {
      parts.add(0, RankRangeFormatter.formatRanks(rankNumbers, Integer.MAX_VALUE));
    }
    return Text.truncateText(String.join("; ", parts), MAX_TEXT_LENGTH);
  }
}
