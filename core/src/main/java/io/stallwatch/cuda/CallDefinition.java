package io.stallwatch.cuda;

import io.stallwatch.record.Layout;
import io.stallwatch.record.Layout.Effect;
import io.stallwatch.record.Layout.Group;

/**
 * A monitored API call, including all its versions. Argument indexes start at 0; -1 means that
 * there is no such argument.
 *
 * @param maxVersion the highest {@code _vN} suffix whose arguments are known; 0 if only JCuda has
 *     this call
 * @param v2StreamArgumentIndex the index of the stream argument in {@code _v2} and later
 * @param nameArgumentIndex the index of a symbol or file name to quote when the call fails
 * @param hasManyArguments true if the arguments occupy more than eight machine words
 */
public record CallDefinition(
    int id,
    String name,
    Group group,
    Effect effect,
    int maxVersion,
    int streamArgumentIndex,
    int v2StreamArgumentIndex,
    int nameArgumentIndex,
    boolean hasManyArguments,
    SizeArguments sizeArguments) {

  /**
   * The size arguments of a call's latest version. The operation is empty if any size is 0.
   *
   * @param argumentIndex the index of the first size or of its descriptor; -1 if unknown
   * @param sizeCount the number of consecutive sizes
   * @param descriptorIndex the index of the first size in the descriptor, in 64-bit words; 0
   *     without a descriptor
   */
  public record SizeArguments(int argumentIndex, int sizeCount, int descriptorIndex) {}

  /**
   * Returns false for a call that has no timeout, and is intercepted only to update the probe's
   * state.
   */
  public boolean isTimed() {
    return (effect.getCode() & Layout.FLAG_UNTIMED) == 0;
  }
}
