package io.stallwatch.analysis.frames;

import static io.stallwatch.analysis.frames.FramePattern.matchLibrary;

/** JAX and its XLA runtime. */
final class JaxRules extends LibraryRules {

  JaxRules() {
    super(
        declareTrait(
            FrameTrait.INFRASTRUCTURE,
            matchLibrary(
                "libxla libxla_* xla_extension xla_cuda_plugin xla_cuda12 xla_cuda13"
                    + " libjax_common _jax")));
  }
}
