package io.stallwatch.analysis.stream;

import static org.assertj.core.api.Assertions.assertThat;

import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.constraints.Chars;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class KernelNamesTest {
  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
      _ZN6solver5relaxEx                                  | solver::relax
      _Z4step5Field                                       | step
      _ZL4stepPf                                          | step
      _Z6reduceIfLi256EEvPT_                              | reduce<...>
      _ZN2at6native18elementwise_kernelILi128ELi2EEEviT1_ | at::native::elementwise_kernel<...>
      _ZN2at4cuda12_GLOBAL__N_111spin_kernelEl            | at::cuda::spin_kernel
      _ZN3lib4scanB5cxx11Ev                               | lib::scan
      __nv_static_27__1a2b_4_a_cu_9f__Z4stepv             | step
      __omp_offloading_fd02_1a2b3c__Z4stepv_l9_1          | target region in step, line 9
      triton_poi_fused_0                                  | triton_poi_fused_0
      _Z99cut                                             | _Z99cut
      """)
  void abbreviatesSymbolToQualifiedName(String symbol, String expectedName) {
    assertThat(KernelNames.formatShortName(symbol)).isEqualTo(expectedName);
  }

  @Property(seed = "1")
  void returnsBoundedNameForAnySymbol(
      @ForAll @Chars({'N', 'L', 'B', 'I', 'S', 't', '1', '2', '9'}) String symbolSuffix) {
    assertThat(KernelNames.formatShortName("_Z" + symbolSuffix))
        .isNotEmpty()
        .hasSizeLessThan(2 * symbolSuffix.length() + 9);
  }
}
