package io.stallwatch.evidence;

/**
 * A part of the evidence that could not be captured.
 *
 * @param text the part and the reason, as reports print them
 */
public record MissingEvidence(Part part, String text) {
  /** The part that is missing. STACKS means native stacks, or those of several languages. */
  public enum Part {
    JAVA_STACKS,
    PYTHON_STACKS,
    STACKS,
    OTHER
  }
}
