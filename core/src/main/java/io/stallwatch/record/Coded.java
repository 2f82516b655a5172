package io.stallwatch.record;

/** A constant of an enum that {@link Layout} generates from the C headers. */
public interface Coded {
  /** Returns the number that represents this constant in a flight record. */
  int getCode();
}
