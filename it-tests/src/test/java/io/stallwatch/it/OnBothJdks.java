package io.stallwatch.it;

import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** Runs a test that has a {@link Jdk} parameter on JDK 17 and on JDK 25. */
@Retention(RetentionPolicy.RUNTIME)
@ParameterizedTest(name = "{0}")
@EnumSource(
    value = Jdk.class,
    names = {"JDK_17", "JDK_25"})
public @interface OnBothJdks {}
