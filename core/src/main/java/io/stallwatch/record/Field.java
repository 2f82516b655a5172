package io.stallwatch.record;

/**
 * The location of a member of a C struct, in bytes. {@code stride} is the size of one array
 * element.
 */
public record Field(int offset, int byteCount, int stride) {}
