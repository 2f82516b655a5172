package io.stallwatch.cuda;

import static org.assertj.core.api.Assertions.assertThat;

import io.stallwatch.record.Layout;
import io.stallwatch.record.Layout.CallFields;
import io.stallwatch.record.Layout.ResultFields;
import io.stallwatch.record.Layout.Severity;
import io.stallwatch.record.ProcessSummary.Result;
import org.junit.jupiter.api.Test;

class CudaTablesTest {
  @Test
  void doesNotExceedRecordAndWrapperLimits() {
    assertThat(CallTable.getDefinitions())
        .hasSizeLessThanOrEqualTo(Layout.MAX_CALLS)
        .extracting(CallDefinition::name)
        .doesNotHaveDuplicates()
        .allMatch(name -> name.length() < CallFields.NAME.byteCount());
    assertThat(CallTable.getDefinitions())
        .allMatch(
            call ->
                call.hasManyArguments()
                    || Math.max(call.streamArgumentIndex(), call.v2StreamArgumentIndex()) < 8);
  }

  @Test
  void classifiesOnlyDocumentedCodesAsFatal() {
    assertThat(ResultTable.listResults())
        .hasSizeLessThanOrEqualTo(Layout.MAX_RESULTS)
        .allMatch(result -> result.name().length() < ResultFields.NAME.byteCount())
        .extracting(Result::code)
        .doesNotHaveDuplicates();
    assertThat(ResultTable.listResults())
        .filteredOn(result -> result.severity() == Severity.PROGRAM)
        .extracting(Result::code)
        .containsExactly(700, 702, 710, 714, 715, 716, 717, 718, 719, 721);
    assertThat(ResultTable.listResults())
        .filteredOn(result -> result.severity() == Severity.HARDWARE)
        .extracting(Result::code)
        .containsExactly(214, 220, 226, 810, 911);
  }
}
