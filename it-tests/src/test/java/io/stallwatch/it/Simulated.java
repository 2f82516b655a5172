package io.stallwatch.it;

import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import org.junit.jupiter.api.Tag;

/**
 * Marks tests that always run on the simulated driver: they inject a failure that a real driver
 * cannot reproduce or that could harm a shared GPU, or they use no GPU. The GPU test bundle
 * excludes these tests.
 */
@Retention(RetentionPolicy.RUNTIME)
@Tag("simulated")
public @interface Simulated {}
