package io.stallwatch.collector.node;

import io.stallwatch.concurrent.DaemonThreads;
import io.stallwatch.record.RecordDirectory;
import io.stallwatch.record.RecordException;
import java.io.IOException;
import java.nio.file.AccessDeniedException;
import java.nio.file.DirectoryIteratorException;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.NoSuchFileException;
import java.nio.file.NotDirectoryException;
import java.nio.file.Path;
import java.nio.file.SecureDirectoryStream;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.function.Supplier;

/**
 * Reads the flight records of all users. A user can create a file that blocks on open, or millions
 * of files. Each user's directories are therefore read on a separate thread, with a timeout and
 * count limits, so that one user cannot block the scan of another.
 */
public final class RecordScanner {
  private static final Duration READ_TIMEOUT = Duration.ofSeconds(3);
  private static final int MAX_RECORDS_PER_USER = 1024;
  private static final int MAX_ENTRIES_PER_USER = 4 * MAX_RECORDS_PER_USER;
  private static final int MAX_DIRECTORIES_PER_USER = 1024;

  private static final Executor READER_EXECUTOR =
      Executors.newCachedThreadPool(runnable -> DaemonThreads.createThread(runnable, "scanner"));

  private final Path baseDirectory;
  private final Duration deadProcessRetention;

  private final DiagnosisCache diagnosisCache = new DiagnosisCache();

  /** The record directories of each user, keyed by the path of that user's primary directory. */
  private volatile Map<Path, List<Path>> directoriesByUser = Map.of();

  /**
   * The reads in progress, keyed by directory. A read that is still running from an earlier scan is
   * neither restarted nor awaited.
   */
  private final Map<Path, CompletableFuture<ScanResult>> pendingReads = new HashMap<>();

  public RecordScanner(Path baseDirectory, Duration deadProcessRetention) {
    this.baseDirectory = baseDirectory;
    this.deadProcessRetention = deadProcessRetention;
  }

  public synchronized ScanResult scanRecords() {
    Instant now = Instant.now();
    List<ScanResult> partialResults =
        new ArrayList<>(
            runTasksWithTimeout(Map.of(baseDirectory, () -> findUserDirectories(now)), now));
    Map<Path, Supplier<ScanResult>> tasks = new HashMap<>();
    directoriesByUser.forEach(
        (primaryDirectory, directories) ->
            tasks.put(primaryDirectory, () -> readUserRecords(directories, now)));
    partialResults.addAll(runTasksWithTimeout(tasks, now));
    pendingReads.values().removeIf(CompletableFuture::isDone);

    List<MonitoredProcess> processes = new ArrayList<>();
    Map<String, Integer> skippedCounts = new TreeMap<>();
    for (ScanResult partialResult : partialResults) {
      processes.addAll(partialResult.processes());
      partialResult
          .skippedCounts()
          .forEach((reason, count) -> skippedCounts.merge(reason, count, Integer::sum));
    }
    processes.sort(
        Comparator.comparing((MonitoredProcess p) -> !p.isUnhealthy())
            .thenComparing(p -> !p.isAlive())
            .thenComparing(MonitoredProcess::getUserName)
            .thenComparing(MonitoredProcess::getPid));
    diagnosisCache.retainProcesses(processes);
    return new ScanResult(now, baseDirectory, processes, skippedCounts);
  }

  private List<ScanResult> runTasksWithTimeout(Map<Path, Supplier<ScanResult>> tasks, Instant now) {
    List<ScanResult> partialResults = new ArrayList<>();
    List<CompletableFuture<ScanResult>> startedReads = new ArrayList<>();
    tasks.forEach(
        (path, task) -> {
          CompletableFuture<ScanResult> previousRead = pendingReads.get(path);
          if (previousRead != null && !previousRead.isDone()) {
            partialResults.add(createSkippedResult(now, "too_slow"));
          } else {
            startedReads.add(CompletableFuture.supplyAsync(task, READER_EXECUTOR));
            pendingReads.put(path, startedReads.get(startedReads.size() - 1));
          }
        });
    long deadlineNanos = System.nanoTime() + READ_TIMEOUT.toNanos();
    for (CompletableFuture<ScanResult> startedRead : startedReads) {
      try {
        partialResults.add(
            startedRead.get(deadlineNanos - System.nanoTime(), TimeUnit.NANOSECONDS));
      } catch (TimeoutException | InterruptedException e) {
        partialResults.add(createSkippedResult(now, "too_slow"));
      } catch (ExecutionException e) {
        partialResults.add(createSkippedResult(now, "unreadable"));
      }
    }
    return partialResults;
  }

  private ScanResult createSkippedResult(Instant now, String reason) {
    return new ScanResult(now, baseDirectory, List.of(), Map.of(reason, 1));
  }

  /**
   * Updates {@code directoriesByUser}. A directory is accepted only if its name contains its
   * owner's uid, so that the limits apply per user.
   */
  private ScanResult findUserDirectories(Instant now) {
    Map<String, Integer> skippedCounts = new HashMap<>();
    Map<Path, List<Path>> foundDirectories = new HashMap<>();
    try (SecureDirectoryStream<Path> entries = RecordFile.openDirectory(baseDirectory)) {
      for (Path entry : entries) {
        String primaryName = RecordDirectory.getPrimaryName(String.valueOf(entry.getFileName()));
        if (!primaryName.matches(RecordDirectory.DIRECTORY_PREFIX + "\\d+")) {
          continue;
        }
        if (!isDirectoryOfNamedUser(entry, primaryName)) {
          skippedCounts.merge("not_a_file", 1, Integer::sum);
          continue;
        }
        List<Path> directories =
            foundDirectories.computeIfAbsent(
                baseDirectory.resolve(primaryName), primaryDirectory -> new ArrayList<>());
        if (directories.size() < MAX_DIRECTORIES_PER_USER) {
          directories.add(entry);
        } else {
          skippedCounts.put("too_many", 1);
        }
      }
      directoriesByUser = foundDirectories;
    } catch (NoSuchFileException | NotDirectoryException e) {
      directoriesByUser = Map.of();
      skippedCounts.put("no_folder", 1);
    } catch (AccessDeniedException e) {
      skippedCounts.put("no_permission", 1);
    } catch (IOException | DirectoryIteratorException e) {
      skippedCounts.put("unreadable", 1);
    }
    return new ScanResult(now, baseDirectory, List.of(), skippedCounts);
  }

  private boolean isDirectoryOfNamedUser(Path entry, String primaryName) {
    try {
      int ownerUid = (Integer) Files.getAttribute(entry, "unix:uid", LinkOption.NOFOLLOW_LINKS);
      return RecordDirectory.getPrimaryDirectory(baseDirectory.toFile(), ownerUid)
              .getName()
              .equals(primaryName)
          && Files.isDirectory(entry, LinkOption.NOFOLLOW_LINKS);
    } catch (IOException e) {
      return false;
    }
  }

  /** Reads one user's {@code directories}, which share the limits on entries and records. */
  private ScanResult readUserRecords(List<Path> directories, Instant now) {
    List<MonitoredProcess> processes = new ArrayList<>();
    Map<String, Integer> skippedCounts = new HashMap<>();
    int entryCount = 0;
    for (Path directory : directories) {
      try (SecureDirectoryStream<Path> baseStream = RecordFile.openDirectory(baseDirectory);
          SecureDirectoryStream<Path> entries =
              baseStream.newDirectoryStream(directory.getFileName(), LinkOption.NOFOLLOW_LINKS)) {
        for (Path entry : entries) {
          if (++entryCount > MAX_ENTRIES_PER_USER || processes.size() == MAX_RECORDS_PER_USER) {
            skippedCounts.put("too_many", 1);
            return new ScanResult(now, baseDirectory, processes, skippedCounts);
          }
          if (entry.toString().endsWith(RecordDirectory.FILE_SUFFIX)) {
            readRecord(entries, entry, now, processes, skippedCounts);
          }
        }
      } catch (NoSuchFileException e) {
        // The directory was removed after it was listed.
      } catch (AccessDeniedException e) {
        skippedCounts.merge("no_permission", 1, Integer::sum);
      } catch (IOException | DirectoryIteratorException e) {
        skippedCounts.merge("unreadable", 1, Integer::sum);
      }
    }
    return new ScanResult(now, baseDirectory, processes, skippedCounts);
  }

  private void readRecord(
      SecureDirectoryStream<Path> directoryStream,
      Path path,
      Instant now,
      List<MonitoredProcess> processes,
      Map<String, Integer> skippedCounts) {
    try (RecordFile recordFile = new RecordFile(directoryStream, path)) {
      MonitoredProcess process = recordFile.readProcess(now);
      if (process.isAlive()
          || Duration.between(process.getLastHeartbeatTime(), now)
                  .abs()
                  .compareTo(deadProcessRetention)
              < 0) {
        processes.add(diagnosisCache.attachDiagnosis(process, recordFile));
      }
    } catch (NoSuchFileException e) {
      // The process has just exited normally and deleted its record.
    } catch (RecordException e) {
      skippedCounts.merge(e.getReason().getExternalName(), 1, Integer::sum);
    } catch (IOException e) {
      skippedCounts.merge("unreadable", 1, Integer::sum);
    }
  }
}
