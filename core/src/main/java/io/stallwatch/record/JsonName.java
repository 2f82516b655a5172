package io.stallwatch.record;

import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/**
 * The JSON member name of a record component. Every serialized component requires one.
 *
 * <p>Gson's {@code SerializedName} cannot be used: the agent's jar relocates Gson, so it would not
 * recognize that annotation on the classes of other modules.
 */
@Retention(RetentionPolicy.RUNTIME)
@Target({ElementType.FIELD, ElementType.RECORD_COMPONENT})
public @interface JsonName {
  String value();
}
