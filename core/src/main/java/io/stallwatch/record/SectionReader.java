package io.stallwatch.record;

import io.stallwatch.record.Layout.DirectoryFields;
import io.stallwatch.record.Layout.Section;
import io.stallwatch.record.Layout.SectionEntryFields;
import io.stallwatch.record.RecordException.Reason;
import java.io.IOException;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;

/**
 * Reads the sections of a record of any version as structs of the current layout. The record may
 * change concurrently and is untrusted, so every offset and count is validated.
 */
final class SectionReader {
  private static final int MAX_RECORD_BYTES = 64 << 20;
  private static final int MAX_READ_BYTES = 8 << 20;
  private static final int MAX_READ_ATTEMPTS = 3;

  /** The location of a section. {@code converter} converts one entry to the current layout. */
  record SectionDescriptor(
      int offset, int stride, int entryCount, UnaryOperator<Struct> converter) {}

  final MemoryBudget budget = new MemoryBudget();
  private final RecordSource source;
  private final Map<Section, SectionDescriptor> descriptors;

  SectionReader(RecordSource source) throws IOException {
    this.source = source;
    Struct directory = new Struct(source.readBytes(0, DirectoryFields.BYTES));
    int version = directory.getInt(DirectoryFields.VERSION);
    int recordBytes = directory.getInt(DirectoryFields.SIZE);
    if (version == 0) {
      throw new RecordException(Reason.INCOMPLETE, "it is still being created");
    }
    if (directory.getLong(DirectoryFields.MAGIC) != Layout.MAGIC) {
      throw new RecordException(Reason.CORRUPT, "it is not a flight record");
    }
    if (version > Layout.VERSION) {
      throw new RecordException(
          Reason.NEWER_VERSION, "its format is version " + version + "; use a newer Stallwatch");
    }
    if (version < 0 || recordBytes < DirectoryFields.BYTES || recordBytes > MAX_RECORD_BYTES) {
      throw createCorruptException();
    }
    checkSize(recordBytes);
    descriptors =
        version == 1
            ? Version1Converter.createDescriptors(source, recordBytes)
            : parseDirectory(directory, recordBytes);
  }

  private void checkSize(int recordBytes) throws IOException {
    source.readBytes(recordBytes - 1, 1);
    try {
      source.readBytes(recordBytes, 1);
    } catch (RecordException endOfRecord) {
      return;
    }
    throw new RecordException(Reason.CORRUPT, "it is too large");
  }

  private static Map<Section, SectionDescriptor> parseDirectory(Struct directory, int recordBytes)
      throws RecordException {
    Map<Section, SectionDescriptor> descriptors = new EnumMap<>(Section.class);
    for (int i = 0; i < Layout.MAX_SECTIONS; i++) {
      Struct row = directory.getStruct(DirectoryFields.SECTION_ENTRIES, i);
      int stride = requireInRange(row.getLong(SectionEntryFields.STRIDE), recordBytes);
      if (stride == 0) {
        break;
      }
      int offset = requireInRange(row.getLong(SectionEntryFields.OFFSET), recordBytes);
      int entryCount =
          requireInRange(row.getLong(SectionEntryFields.COUNT), (recordBytes - offset) / stride);
      Section section = findConstant(Section.values(), row.getLong(SectionEntryFields.SECTION));
      if (section != null) {
        descriptors.put(
            section, new SectionDescriptor(offset, stride, entryCount, UnaryOperator.identity()));
      }
    }
    if (!descriptors.containsKey(Section.HEADER)) {
      throw createCorruptException();
    }
    return descriptors;
  }

  /** Returns the size of one entry in bytes, or 0 if the record has no such section. */
  int getStride(Section section) {
    SectionDescriptor descriptor = descriptors.get(section);
    return descriptor == null ? 0 : descriptor.stride();
  }

  /** Calls {@link #readEntries} from index 0, and charges the entries to the memory budget. */
  List<Struct> retainEntries(Section section, int maxCount) throws IOException {
    SectionDescriptor descriptor = descriptors.get(section);
    if (descriptor != null) {
      budget.reserveBytes((long) descriptor.stride() * Math.min(maxCount, descriptor.entryCount()));
    }
    return readEntries(section, 0, maxCount);
  }

  /** Returns the entry at index 0, like {@link #readEntry}, and charges it to the memory budget. */
  Struct retainFirstEntry(Section section) throws IOException {
    List<Struct> entries = retainEntries(section, 1);
    return entries.isEmpty() ? Struct.EMPTY : entries.get(0);
  }

  /** Returns the entry at {@code index}, or an all-zero struct if the record has no such entry. */
  Struct readEntry(Section section, int index) throws IOException {
    List<Struct> entries = readEntries(section, index, 1);
    return entries.isEmpty() ? Struct.EMPTY : entries.get(0);
  }

  /** Returns up to {@code maxCount} entries starting at {@code firstIndex}, in one read. */
  List<Struct> readEntries(Section section, int firstIndex, int maxCount) throws IOException {
    SectionDescriptor descriptor = descriptors.get(section);
    List<Struct> entries = new ArrayList<>();
    int entryCount =
        descriptor == null || firstIndex < 0
            ? 0
            : Math.min(maxCount, descriptor.entryCount() - firstIndex);
    if (descriptor != null && entryCount > 0) {
      Struct table = readRange(descriptor, firstIndex, entryCount);
      Field entryField = new Field(0, 0, descriptor.stride());
      for (int i = 0; i < entryCount; i++) {
        entries.add(descriptor.converter().apply(table.getStruct(entryField, i)));
      }
    }
    return entries;
  }

  /** Returns the NUL-terminated string at byte {@code firstIndex} of {@code section}. */
  String readString(Section section, int firstIndex, int maxLength) throws IOException {
    SectionDescriptor descriptor = descriptors.get(section);
    int length = descriptor == null ? 0 : Math.min(maxLength, descriptor.entryCount() - firstIndex);
    return descriptor == null || length <= 0
        ? ""
        : readRange(descriptor, firstIndex, length).getString(new Field(0, length, 1));
  }

  private Struct readRange(SectionDescriptor descriptor, int firstIndex, int entryCount)
      throws IOException {
    int length = requireInRange((long) entryCount * descriptor.stride(), MAX_READ_BYTES);
    return new Struct(
        source.readBytes(descriptor.offset() + firstIndex * descriptor.stride(), length));
  }

  /**
   * Performs a seqlock read: starting from {@code initialEntry}, rereads the entry until two
   * consecutive reads have equal {@code sequenceFields}. Returns null if every attempt saw a
   * concurrent write.
   */
  @Nullable Struct readConsistentEntry(
      Section section, int index, Struct initialEntry, Field... sequenceFields) throws IOException {
    Struct previousEntry = initialEntry;
    for (int i = 0; i < MAX_READ_ATTEMPTS; i++) {
      Struct currentEntry = readEntry(section, index);
      if (haveEqualFields(previousEntry, currentEntry, sequenceFields)) {
        return previousEntry;
      }
      previousEntry = currentEntry;
    }
    return null;
  }

  /** Reads the entries twice, and returns those whose {@code sequenceField} did not change. */
  List<Struct> readStableEntries(Section section, int entryCount, Field sequenceField)
      throws IOException {
    List<Struct> firstRead = readEntries(section, 0, entryCount);
    List<Struct> secondRead = readEntries(section, 0, entryCount);
    List<Struct> stableEntries = new ArrayList<>();
    for (int i = 0; i < firstRead.size(); i++) {
      if (haveEqualFields(firstRead.get(i), secondRead.get(i), sequenceField)) {
        stableEntries.add(firstRead.get(i));
      }
    }
    return stableEntries;
  }

  private static boolean haveEqualFields(Struct left, Struct right, Field... fields) {
    for (Field field : fields) {
      if (left.getLong(field) != right.getLong(field)) {
        return false;
      }
    }
    return true;
  }

  static <E extends Coded> @Nullable E findConstant(E[] values, long code) {
    for (E value : values) {
      if (value.getCode() == code) {
        return value;
      }
    }
    return null;
  }

  static <E extends Coded> E requireConstant(E[] values, long code) throws RecordException {
    E value = findConstant(values, code);
    if (value == null) {
      throw createCorruptException();
    }
    return value;
  }

  static int requireInRange(long value, int maxValue) throws RecordException {
    if (value < 0 || value > maxValue) {
      throw createCorruptException();
    }
    return (int) value;
  }

  static RecordException createCorruptException() {
    return new RecordException(Reason.CORRUPT, "it is corrupt");
  }
}
