package io.stallwatch.it;

import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import org.junit.jupiter.api.Tag;

/** Marks tests that require a real GPU driver. Only the GPU test bundle runs these tests. */
@Retention(RetentionPolicy.RUNTIME)
@Tag("gpu")
public @interface RealGpu {}
