package io.stallwatch.procfs;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** The memory regions of a process, parsed from /proc/PID/maps. */
public final class MemoryMap {
  /** One mapping. {@code name} is a file path, a pseudo-path such as [stack], or empty. */
  public record Region(
      long startAddress, long endAddress, boolean isExecutable, long fileOffset, String name) {
    public boolean isFile() {
      return name.startsWith("/");
    }
  }

  private static final String DELETED_SUFFIX = " (deleted)";

  private final List<Region> regions = new ArrayList<>();
  private final long[] startAddresses;

  public MemoryMap(ProcDirectory process) {
    for (String line : process.readFile("maps").split("\n", -1)) {
      String[] fields = line.split(" ", 6);
      int dashIndex = line.indexOf('-');
      if (fields.length == 6 && dashIndex < 16) { // longer addresses belong to the kernel
        regions.add(
            new Region(
                Long.parseLong(line, 0, dashIndex, 16),
                Long.parseLong(line, dashIndex + 1, fields[0].length(), 16),
                fields[1].charAt(2) == 'x',
                Long.parseUnsignedLong(fields[2], 16),
                fields[5].stripLeading()));
      }
    }
    startAddresses = regions.stream().mapToLong(Region::startAddress).toArray();
  }

  public List<Region> getRegions() {
    return regions;
  }

  public @Nullable Region findRegion(long address) {
    int index = findRegionIndex(address);
    return index < 0 ? null : regions.get(index);
  }

  private int findRegionIndex(long address) {
    int searchResult = Arrays.binarySearch(startAddresses, address);
    int index = searchResult >= 0 ? searchResult : -searchResult - 2;
    return index >= 0 && address < regions.get(index).endAddress() ? index : -1;
  }

  public boolean isCode(long address) {
    Region region = findRegion(address);
    return region != null && region.isExecutable();
  }

  /**
   * Returns the regions of the library or executable at {@code address}, starting with its ELF
   * header, or an empty list.
   */
  public List<Region> findModuleRegions(long address) {
    int index = findRegionIndex(address);
    String name = index < 0 ? "" : regions.get(index).name();
    if (!name.startsWith("/") && !name.equals("[vdso]")) {
      return List.of();
    }
    while (index > 0
        && !(regions.get(index).name().equals(name) && regions.get(index).fileOffset() == 0)) {
      index--;
    }
    List<Region> moduleRegions = new ArrayList<>();
    for (Region region : regions.subList(index, regions.size())) {
      if (region.name().equals(name) && (moduleRegions.isEmpty() || region.fileOffset() != 0)) {
        moduleRegions.add(region);
      } else if (!region.name().isEmpty()) {
        break;
      }
    }
    return moduleRegions;
  }

  /** Returns {@code name} without the suffix that Linux appends for a deleted or replaced file. */
  public static String stripDeletedSuffix(String name) {
    return name.endsWith(DELETED_SUFFIX)
        ? name.substring(0, name.length() - DELETED_SUFFIX.length())
        : name;
  }
}
