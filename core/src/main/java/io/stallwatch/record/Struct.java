package io.stallwatch.record;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.List;

/**
 * A view of one C struct of the record layout. A member beyond the end of the struct, which occurs
 * in records of earlier releases, reads as zero.
 */
public final class Struct {
  static final Struct EMPTY = new Struct(ByteBuffer.allocate(0));

  private final ByteBuffer buffer;
  private final int baseOffset;
  private final int endOffset;

  public Struct(ByteBuffer buffer) {
    this(buffer.order(ByteOrder.LITTLE_ENDIAN), 0, buffer.limit());
  }

  private Struct(ByteBuffer buffer, int baseOffset, int endOffset) {
    this.buffer = buffer;
    this.baseOffset = baseOffset;
    this.endOffset = endOffset;
  }

  public Struct getStruct(Field field) {
    return getStruct(field, 0);
  }

  public Struct getStruct(Field field, int index) {
    int offset = getOffset(field, index);
    return new Struct(buffer, offset, Math.min(endOffset, offset + field.stride()));
  }

  /**
   * Copies {@code length} bytes at {@code offset} of {@code source} into {@code field}, truncated
   * to the field's size.
   */
  void copyBytes(Field field, Struct source, int offset, int length) {
    buffer.put(
        getOffset(field, 0),
        source.buffer,
        source.baseOffset + offset,
        Math.min(length, field.byteCount()));
  }

  public long getLong(Field field) {
    return getLong(field, 0);
  }

  /**
   * Returns element {@code index} of {@code field}. Two-byte integers are unsigned; all others are
   * signed.
   */
  public long getLong(Field field, int index) {
    int offset = getOffset(field, index);
    if (offset + field.stride() > endOffset) {
      return 0;
    }
    return switch (field.stride()) {
      case 1 -> buffer.get(offset);
      case 2 -> buffer.getChar(offset);
      case 4 -> buffer.getInt(offset);
      default -> buffer.getLong(offset);
    };
  }

  public int getInt(Field field) {
    return (int) getLong(field);
  }

  public void putLong(Field field, long value) {
    int offset = getOffset(field, 0);
    if (offset + field.stride() > endOffset) {
      return;
    }
    switch (field.stride()) {
      case 1 -> buffer.put(offset, (byte) value);
      case 2 -> buffer.putChar(offset, (char) value);
      case 4 -> buffer.putInt(offset, (int) value);
      default -> buffer.putLong(offset, value);
    }
  }

  public String getString(Field field) {
    return getString(getOffset(field, 0), getStringLength(getOffset(field, 0), field.byteCount()));
  }

  private String getString(int offset, int length) {
    if (length == 0) {
      return "";
    }
    byte[] encoded = new byte[length];
    buffer.get(offset, encoded);
    return new String(encoded, UTF_8);
  }

  /**
   * Returns the consecutive NUL-terminated strings in {@code field}, up to the first empty string.
   */
  public List<String> getStrings(Field field) {
    List<String> strings = new ArrayList<>();
    int fieldEndOffset = getOffset(field, 0) + field.byteCount();
    for (int offset = getOffset(field, 0), length;
        (length = getStringLength(offset, fieldEndOffset - offset)) > 0;
        offset += length + 1) {
      strings.add(getString(offset, length));
    }
    return strings;
  }

  /** Writes {@code text} as NUL-terminated UTF-8, truncated to the size of {@code field}. */
  public void putString(Field field, String text) {
    byte[] encoded = text.getBytes(UTF_8);
    int length = Math.min(encoded.length, field.byteCount() - 1);
    buffer.put(getOffset(field, 0), encoded, 0, length).put(getOffset(field, 0) + length, (byte) 0);
  }

  private int getStringLength(int offset, int maxLength) {
    int length = 0;
    while (length < maxLength && offset + length < endOffset && buffer.get(offset + length) != 0) {
      length++;
    }
    return length;
  }

  private int getOffset(Field field, int index) {
    return baseOffset + field.offset() + index * field.stride();
  }
}
