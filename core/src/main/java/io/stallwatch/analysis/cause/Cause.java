package io.stallwatch.analysis.cause;

import io.stallwatch.record.JsonName;

/**
 * The most likely cause of an incident, and the recommended action.
 *
 * @param id the external name of a {@link CauseId}; a string, because stored files may contain
 *     unknown ids
 */
public record Cause(
    @JsonName("id") String id, @JsonName("text") String text, @JsonName("advice") String advice) {

  Cause(CauseId id, String text, String advice) {
    this(id.getExternalName(), text, advice);
  }

  public boolean hasId(CauseId expectedId) {
    return id.equals(expectedId.getExternalName());
  }
}
