package io.stallwatch.record;

import io.stallwatch.record.Layout.CollectiveFields;
import io.stallwatch.record.Layout.ContextFields;
import io.stallwatch.record.Layout.Effect;
import io.stallwatch.record.Layout.HeaderFields;
import io.stallwatch.record.Layout.LaunchesFields;
import io.stallwatch.record.Layout.OpFields;
import io.stallwatch.record.Layout.Order;
import io.stallwatch.record.Layout.Section;
import io.stallwatch.record.Layout.SiteFields;
import io.stallwatch.record.Layout.StreamFields;
import io.stallwatch.record.Snapshot.CallType;
import io.stallwatch.record.Snapshot.Collectives;
import io.stallwatch.record.Snapshot.Context;
import io.stallwatch.record.Snapshot.Graph;
import io.stallwatch.record.Snapshot.Operation;
import io.stallwatch.record.Snapshot.PendingMarker;
import io.stallwatch.record.Snapshot.Stream;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.IdentityHashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.Set;
import java.util.TreeMap;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** Reads a record's streams and their operations, and validates every index. */
public final class StreamsReader {
  private static final Pattern NUMBER_PATTERN = Pattern.compile("\\d{1,18}");

  final Map<Integer, Context> contexts = new HashMap<>();
  private final ProcessSummaryReader summaryReader;
  private final Struct launchState;
  private final Map<Integer, String> callSiteCache = new HashMap<>();
  private final Map<Long, Graph> graphCache = new HashMap<>();
  private final Set<Integer> visitedOverflowBuffers = new HashSet<>();

  StreamsReader(ProcessSummaryReader summaryReader) throws IOException {
    this.summaryReader = summaryReader;
    launchState = summaryReader.sectionReader.retainFirstEntry(Section.LAUNCHES);
  }

  /**
   * Returns the longest time for which any stream's oldest marker has been pending, or 0. This
   * takes two small reads, so it is a cheap test of whether a snapshot would show a long-running
   * kernel.
   */
  public static long readMaxPendingMarkerNanos(RecordSource source) throws IOException {
    return new SectionReader(source)
        .readEntry(Section.LAUNCHES, 0)
        .getLong(LaunchesFields.HEAD_AGE_NS);
  }

  boolean isLaunchBlocking() {
    return launchState.getLong(LaunchesFields.BLOCKING) != 0;
  }

  Collectives readCollectives() throws IOException {
    List<String> recentSymbols = new ArrayList<>();
    long writtenCount = launchState.getLong(LaunchesFields.ENTRY_COUNT);
    for (long distance = Math.min(writtenCount, Layout.COLLECTIVE_HISTORY_LENGTH);
        distance > 0;
        distance--) {
      Struct entry =
          launchState.getStruct(
              LaunchesFields.RECENT_COLLECTIVES,
              (int) ((writtenCount - distance) % Layout.COLLECTIVE_HISTORY_LENGTH));
      long nameOffset = entry.getLong(CollectiveFields.NAME);
      if (entry.getLong(CollectiveFields.IS_GRAPH) == 0) {
        recentSymbols.add(summaryReader.readName(nameOffset));
      } else {
        Graph graph = readGraph(nameOffset);
        recentSymbols.addAll(graph == null ? List.of() : graph.collectives().recentSymbols());
      }
    }
    return new Collectives(
        Math.max(0, launchState.getLong(LaunchesFields.COLLECTIVE_COUNT)),
        List.copyOf(
            recentSymbols.subList(
                Math.max(0, recentSymbols.size() - Layout.COLLECTIVE_HISTORY_LENGTH),
                recentSymbols.size())));
  }

  Map<Integer, Stream> readStreams() throws IOException {
    Map<Integer, Stream> streams = new LinkedHashMap<>();
    for (int index = 0; index < Layout.MAX_STREAMS; index++) {
      if (summaryReader.header.getLong(HeaderFields.STREAM_USED, index) != 0) {
        streams.put(
            index,
            readStream(index, summaryReader.sectionReader.readEntry(Section.STREAMS, index)));
      }
    }
    return streams;
  }

  /**
   * Adds the context at {@code index} to {@code contexts}, and returns {@code index}; {@link
   * Layout#NONE} if it is out of range.
   */
  int loadContext(int index) throws IOException {
    if (index >= Layout.MAX_CONTEXTS) {
      return Layout.NONE;
    }
    if (!contexts.containsKey(index)) {
      Struct context = summaryReader.sectionReader.readEntry(Section.CONTEXTS, index);
      contexts.put(
          index,
          new Context(
              context.getInt(ContextFields.GPU),
              context.getLong(ContextFields.COMPLETED_UP_TO),
              context.getLong(ContextFields.BLOCKING_COMPLETED_UP_TO)));
    }
    return index;
  }

  private static long getOperationIndex(long sequence) {
    return sequence >>> Layout.REPEAT_BITS;
  }

  private Stream readStream(int index, Struct stream) throws IOException {
    long completedSequenceNumber = stream.getLong(StreamFields.COMPLETED_UP_TO);
    long firstIndex = getOperationIndex(stream.getLong(StreamFields.FIRST_SEQUENCE_NUMBER)) + 1;
    long lastIndex = getOperationIndex(stream.getLong(StreamFields.TAIL));
    // A second read of the tail shows which entries may have been overwritten during the first
    // read.
    Struct rereadStream = summaryReader.sectionReader.readEntry(Section.STREAMS, index);
    long oldestInRing =
        Math.max(lastIndex, getOperationIndex(rereadStream.getLong(StreamFields.TAIL)))
            - Layout.OP_RING_SIZE
            + 1;
    NavigableMap<Long, Struct> retainedEntries =
        readOverflowBuffer(
            rereadStream,
            Math.max(firstIndex, getOperationIndex(completedSequenceNumber)),
            Math.min(oldestInRing, lastIndex + 1));
    for (long i = Math.max(firstIndex, oldestInRing); i <= lastIndex; i++) {
      Struct operation = stream.getStruct(StreamFields.OPS, (int) (i % Layout.OP_RING_SIZE));
      if (getOperationIndex(operation.getLong(OpFields.SEQUENCE_NUMBER)) == i) {
        retainedEntries.put(i, operation);
      }
    }
    List<Operation> operations = new ArrayList<>();
    long previousIndex = -1;
    int launchCount = 0;
    for (Map.Entry<Long, Struct> entry : retainedEntries.entrySet()) {
      int precedingLaunchCount = entry.getValue().getInt(OpFields.LAUNCHES_BEFORE);
      boolean followsGap = previousIndex >= 0 && entry.getKey() != previousIndex + 1;
      Operation operation =
          readOperation(
              entry.getValue(), followsGap ? Math.max(0, precedingLaunchCount - launchCount) : 0);
      operations.add(operation);
      previousIndex = entry.getKey();
      launchCount =
          precedingLaunchCount
              + (operation.callType().hasEffectFlag(Layout.FLAG_LAUNCH)
                  ? (int) operation.getRepeatCount()
                  : 0);
    }
    reserveGraphKernels(operations);
    long markerSequenceNumber = stream.getLong(StreamFields.HEAD_END);
    long oldestRetainedIndex =
        retainedEntries.isEmpty() ? oldestInRing : retainedEntries.firstKey();
    return new Stream(
        index,
        stream.getInt(StreamFields.NUMBER),
        loadContext(stream.getInt(StreamFields.CONTEXT)),
        SectionReader.requireConstant(Order.values(), stream.getLong(StreamFields.ORDER)),
        stream.getLong(StreamFields.GENERATION),
        completedSequenceNumber,
        operations,
        oldestRetainedIndex > Math.max(firstIndex, getOperationIndex(completedSequenceNumber) + 1),
        markerSequenceNumber <= completedSequenceNumber
            ? null
            : new PendingMarker(
                markerSequenceNumber,
                stream.getLong(StreamFields.HEAD_QUEUED_AT),
                stream.getLong(StreamFields.HEAD_SEEN_AT)),
        stream.getLong(StreamFields.MOVED_AT));
  }

  /** The diagnosis creates one object for each distinct kernel in the graphs of each stream. */
  private void reserveGraphKernels(List<Operation> operations) throws RecordException {
    Set<Graph> visitedGraphs = Collections.newSetFromMap(new IdentityHashMap<>());
    Set<String> kernels = new HashSet<>();
    for (Operation operation : operations) {
      Graph graph = operation.graph();
      if (graph != null && visitedGraphs.add(graph)) {
        kernels.addAll(graph.kernelSymbols());
      }
    }
    summaryReader.sectionReader.budget.reserveBytes(
        (long) kernels.size() * MemoryBudget.CACHE_ENTRY_BYTES);
  }

  /**
   * Returns the operations in the overflow buffer of {@code stream} with indexes in [startIndex,
   * endIndex).
   */
  private NavigableMap<Long, Struct> readOverflowBuffer(
      Struct stream, long startIndex, long endIndex) throws IOException {
    NavigableMap<Long, Struct> operations = new TreeMap<>();
    int bufferIndex = stream.getInt(StreamFields.OVERFLOW_BUFFER_ID) - 1;
    long oldestIndex = Math.max(startIndex, stream.getLong(StreamFields.OVERFLOW_START_INDEX));
    if (bufferIndex < 0
        || bufferIndex >= Layout.OVERFLOW_BUFFER_COUNT
        || oldestIndex >= endIndex
        || !visitedOverflowBuffers.add(bufferIndex)) {
      return operations;
    }
    for (Struct operation :
        summaryReader.sectionReader.readEntries(
            Section.OVERFLOW_BUFFERS,
            bufferIndex * Layout.OVERFLOW_BUFFER_SIZE,
            Layout.OVERFLOW_BUFFER_SIZE)) {
      long index = getOperationIndex(operation.getLong(OpFields.SEQUENCE_NUMBER));
      if (index >= oldestIndex && index < endIndex) {
        operations.put(index, operation);
      }
    }
    return operations;
  }

  private Operation readOperation(Struct operation, long droppedLaunchCount) throws IOException {
    CallType callType = summaryReader.readCallType(operation.getLong(OpFields.CALL));
    long operand = operation.getLong(OpFields.OPERAND);
    boolean awaitsEvent = callType.effect() == Effect.AFTER_EVENT;
    return new Operation(
        callType,
        operation.getLong(OpFields.SEQUENCE_NUMBER),
        operation.getLong(OpFields.BEGIN_TIMESTAMP),
        operation.getLong(OpFields.END_TIMESTAMP),
        callType.hasEffectFlag(Layout.FLAG_KERNEL) ? summaryReader.readName(operand) : "",
        readDimensions(operation, OpFields.GRID),
        readDimensions(operation, OpFields.BLOCK),
        awaitsEvent ? operation.getInt(OpFields.EVENT_STREAM) : Layout.NONE,
        awaitsEvent ? operand : 0,
        readCallSite(operation.getInt(OpFields.SITE)),
        operation.getLong(OpFields.IS_SITE_EXACT) != 0,
        callType.effect() == Effect.GRAPH ? readGraph(operand) : null,
        operation.getLong(OpFields.OVERLAPPED) != 0,
        droppedLaunchCount);
  }

  /**
   * Parses the kernel list at {@code nameOffset}, whose format graphs.c defines. Returns null if
   * there is no list.
   */
  private @Nullable Graph readGraph(long nameOffset) throws IOException {
    Graph cachedGraph = graphCache.get(nameOffset);
    String[] parts =
        cachedGraph != null ? new String[0] : summaryReader.readName(nameOffset).split("; ", -1);
    if (parts.length == 3 && NUMBER_PATTERN.matcher(parts[2]).matches()) {
      graphCache.put(
          nameOffset,
          new Graph(
              readNames(parts[0]), new Collectives(Long.parseLong(parts[2]), readNames(parts[1]))));
    }
    return graphCache.get(nameOffset);
  }

  private List<String> readNames(String offsetList) throws IOException {
    List<String> names = new ArrayList<>();
    for (String offsetText : offsetList.split(" ", -1)) {
      if (NUMBER_PATTERN.matcher(offsetText).matches()) {
        names.add(summaryReader.readName(Long.parseLong(offsetText)));
      }
    }
    summaryReader.sectionReader.budget.reserveCacheEntry((long) names.size() * Long.BYTES);
    return names;
  }

  private static List<Long> readDimensions(Struct operation, Field field) {
    return operation.getLong(field) == 0
        ? List.of()
        : List.of(
            operation.getLong(field, 0), operation.getLong(field, 1), operation.getLong(field, 2));
  }

  private String readCallSite(int index) throws IOException {
    if (index > 0 && index < Layout.MAX_CALL_SITES && !callSiteCache.containsKey(index)) {
      callSiteCache.put(
          index,
          summaryReader.sectionReader.readEntry(Section.SITES, index).getString(SiteFields.TEXT));
    }
    return callSiteCache.getOrDefault(index, "");
  }
}
