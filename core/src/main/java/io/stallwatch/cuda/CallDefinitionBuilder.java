package io.stallwatch.cuda;

import io.stallwatch.record.Layout.Effect;
import io.stallwatch.record.Layout.Group;

/** Builds one entry of {@link CallTable}. Argument indexes start at 0. */
final class CallDefinitionBuilder {
  private final String name;
  private final Group group;
  private final Effect effect;
  private int maxVersion = 1;
  private int streamArgumentIndex = -1;
  private int v2StreamArgumentIndex = -1;
  private int nameArgumentIndex = -1;
  private boolean hasManyArguments;
  private CallDefinition.SizeArguments sizeArguments = new CallDefinition.SizeArguments(-1, 0, 0);

  CallDefinitionBuilder(String name, Group group, Effect effect) {
    this.name = name;
    this.group = group;
    this.effect = effect;
  }

  /**
   * Sets the highest {@code _vN} suffix whose arguments are known. Later versions are not
   * monitored.
   */
  CallDefinitionBuilder setMaxVersion(int version) {
    maxVersion = version;
    return this;
  }

  CallDefinitionBuilder setStreamArgument(int argumentIndex) {
    streamArgumentIndex = argumentIndex;
    v2StreamArgumentIndex = argumentIndex;
    return this;
  }

  CallDefinitionBuilder setV2StreamArgument(int argumentIndex) {
    v2StreamArgumentIndex = argumentIndex;
    return this;
  }

  /** Sets the index of the symbol or file name to quote when the call fails. */
  CallDefinitionBuilder setNameArgument(int argumentIndex) {
    nameArgumentIndex = argumentIndex;
    return this;
  }

  /** Declares that the arguments occupy more than eight machine words. */
  CallDefinitionBuilder setManyArguments() {
    hasManyArguments = true;
    return this;
  }

  /**
   * Declares that {@code count} arguments, starting at {@code argumentIndex}, are the operation's
   * sizes.
   */
  CallDefinitionBuilder setSizeArguments(int argumentIndex, int count) {
    sizeArguments = new CallDefinition.SizeArguments(argumentIndex, count, 0);
    return this;
  }

  /**
   * Declares that argument 0 points to a descriptor with {@code count} sizes starting at {@code
   * wordIndex}.
   */
  CallDefinitionBuilder setDescriptorSizes(int wordIndex, int count) {
    sizeArguments = new CallDefinition.SizeArguments(0, count, wordIndex);
    return this;
  }

  /** Declares that every successful call enqueues work. */
  CallDefinitionBuilder setNeverEmpty() {
    return setSizeArguments(0, 0);
  }

  CallDefinition buildDefinition(int id) {
    return new CallDefinition(
        id,
        name,
        group,
        effect,
        maxVersion,
        streamArgumentIndex,
        v2StreamArgumentIndex,
        nameArgumentIndex,
        hasManyArguments,
        sizeArguments);
  }
}
